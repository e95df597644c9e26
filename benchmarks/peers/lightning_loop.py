"""One epoch of timm's ResNet-18 in a Lightning loop. `tuned` adds workers, channels-last and mixed precision."""

import json
import sys
import time
from pathlib import Path

import lightning
import timm
import torch
from torchvision import datasets, transforms

from zoo.fit.device import choose_device


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int, layout: torch.memory_format) -> None:
        super().__init__()
        self.layout = layout
        self.model = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=classes)
        self.model.to(memory_format=layout)

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        logits = self.model(batch[0].contiguous(memory_format=self.layout))
        return torch.nn.functional.cross_entropy(logits, batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 3e-4)

    def on_train_epoch_start(self) -> None:
        self.start = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        print(json.dumps({"seconds": time.perf_counter() - self.start}))


if __name__ == "__main__":
    tuned = sys.argv[2] == "tuned"
    steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    pictures = datasets.ImageFolder(Path(sys.argv[1], "train"), transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        pictures, 32, shuffle=True, num_workers=torch.get_num_threads() * tuned
    )
    # Mixed precision is slower on hardware that has no instructions for it.
    mixed = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}.get(choose_device(None).dtype)
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = lightning.Trainer(max_epochs=1, devices=1, precision=mixed if tuned else None, **quiet)
    trainer.fit(
        Classifier(len(pictures.classes), torch.channels_last if tuned else torch.contiguous_format), loader
    )
