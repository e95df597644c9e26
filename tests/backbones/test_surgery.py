import pytest
import torch

import zoo

SCRATCH = ["small-cnn", "cifar-model-1", "cifar-model-2", "cats-dogs-net", "cats-dogs-resnet", "identity"]
RANDOM = ["dinov2-small", "mobilenetv3", "deit_tiny_distilled_patch16_224", "torchvision/squeezenet1_1"]


@pytest.mark.parametrize("name", SCRATCH + RANDOM)
def test_a_backbone_traces_and_takes_a_new_head(name):
    backbone = zoo.backbone(name, 112, **({"weights": "none"} if name in RANDOM else {}))
    x = torch.rand(2, *backbone.input_shape)
    with torch.no_grad():
        torch.testing.assert_close(zoo.GraphBuilder(backbone).build()(x), backbone.module(x))
        assert zoo.GraphBuilder(backbone).replace_head(zoo.Dense(3)).build()(x).shape == (2, 3)
