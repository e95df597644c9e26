"""What one would write by hand: the same backbone and size in timm, float32 features once, scikit-learn."""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torchvision import datasets, transforms

SIZE = 168


@torch.inference_mode()
def features(model: torch.nn.Module, folder: Path) -> tuple[np.ndarray, list[int]]:
    config = timm.data.resolve_model_data_config(model)
    resize = transforms.Resize((SIZE, SIZE), transforms.InterpolationMode.BICUBIC)
    steps = [resize, transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])]
    pictures = datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(pictures, batch_size=32, num_workers=2)
    return torch.cat([model(batch) for batch, _ in loader]).numpy(), pictures.targets


if __name__ == "__main__":
    data = Path(sys.argv[1])
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIZE).eval()
    head = LogisticRegression(max_iter=1000).fit(*features(model, data / "train"))
    print(json.dumps({"accuracy": head.score(*features(model, data / "valid"))}))
