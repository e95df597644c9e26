import pytest
import torch
from timm.models import VisionTransformer

import zoo


@pytest.fixture(scope="session")
def transformer(tmp_path_factory, trained):
    torch.manual_seed(0)
    module = VisionTransformer(img_size=16, patch_size=4, embed_dim=48, depth=2, num_heads=2, num_classes=0)
    network = zoo.GraphBuilder(module, input_shape=(3, 16, 16)).replace_head(zoo.Dense(3)).freeze_features()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE", str(root := tmp_path_factory.mktemp("transformer")))
        return zoo.train(trained.data, root / "model", network=network.build())
