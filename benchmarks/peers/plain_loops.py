"""The tutorials' loops in plain float32 PyTorch. Each times a part, and scales it to the whole."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import timm
import torch
from torch import nn
from torchvision import datasets, transforms

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def epoch(model: nn.Module, optimizer: torch.optim.Optimizer, batches: Iterable[list[torch.Tensor]]) -> float:
    start = time.perf_counter()
    for pictures, targets in batches:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(pictures.to(DEVICE)), targets.to(DEVICE))
        loss.backward()
        optimizer.step()
    loss.item()
    return time.perf_counter() - start


def frozen(data: str) -> float:
    """20 epochs that each run a frozen ResNet-18."""
    steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    pictures = datasets.ImageFolder(Path(data, "train"), transforms.Compose(steps))
    model = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=len(pictures.classes))
    model.to(DEVICE).eval().requires_grad_(False).fc.requires_grad_()
    optimizer = torch.optim.SGD(model.fc.parameters(), 0.02, 0.9, weight_decay=5e-4)
    return 20 * epoch(
        model, optimizer, torch.utils.data.DataLoader(pictures, 50, shuffle=True, num_workers=2)
    )


def cifar() -> float:
    """An epoch of model 2 on 45,000 pictures."""
    layers: list[nn.Module] = []
    for first, second in ((3, 32), (64, 64)):
        layers += [nn.Conv2d(first, second, 3), nn.ReLU(), nn.Conv2d(second, 64, 3), nn.ReLU()]
        layers += [nn.MaxPool2d(2), nn.Dropout(0.25)]
    layers += [nn.Flatten(), nn.Linear(1600, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10)]
    model = nn.Sequential(*layers).to(DEVICE)
    optimizer = torch.optim.Adadelta(model.parameters(), rho=0.95)
    batches = [[part, torch.randint(10, (len(part),))] for part in torch.rand(5000, 3, 32, 32).split(64)]
    epoch(model, optimizer, batches[:3])
    return 9 * epoch(model, optimizer, batches)


if __name__ == "__main__":
    print(json.dumps({"seconds": globals()[sys.argv[1]](*sys.argv[2:])}))
