"""Cut, new head, a training step and a verified export, for the smallest model of many families.

All layers train, from random weights, so nothing is downloaded. Give names to try only those.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import zoo
from zoo_plugins.datasets.named.shapes import write_shapes

TORCHVISION = """
alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3 maxvit_t mnasnet0_5
mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5
squeezenet1_1 swin_t swin_v2_t vgg11 vit_b_32 wide_resnet50_2
""".split()
TIMM = """
cait_xxs24_224 coat_lite_tiny convit_tiny convnext_atto convnextv2_atto cspresnet50 deit_tiny_distilled_patch16_224
dla34 dpn68 edgenext_xx_small efficientformer_l1 efficientnet_lite0 efficientvit_b0 eva02_tiny_patch14_224
fastvit_t8 ghostnet_050 hgnetv2_b0 levit_128s mixer_s32_224 mobilenetv4_conv_small mobileone_s0 mobilevit_xxs
nf_regnet_b0 pit_ti_224 poolformer_s12 pvt_v2_b0 regnety_002 repvgg_a0 resnest14d resnet10t rexnet_100 tiny_vit_5m_224
vit_tiny_patch16_224 xcit_nano_12_p16_224
""".split()


def attempt(name: str, data: Path, output: Path) -> float:
    """Returns the largest difference between the file's probabilities and PyTorch's."""
    backbone = zoo.backbone(name, weights="none")
    # Fresh networks hide their layers from the check: batch-norm has no statistics, and many scales start at 0.
    for module in backbone.module.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
    for key, weight in backbone.module.named_parameters():
        if "bias" not in key and weight.abs().max() < 1e-3:
            nn.init.uniform_(weight, 0.05, 0.2)
    network = zoo.GraphBuilder(backbone).replace_head(zoo.Dense(5)).build()
    model = zoo.train(data, output, network=network, epochs=1, keep="last", learning_rate=1e-6, force=True)
    first, second = model.predict(sorted(data.rglob("*.png"))[:2])
    if np.allclose(first.embedding, second.embedding, rtol=1e-2):
        raise RuntimeError("two pictures get the same embedding, so the check says nothing")
    return model.metrics["parity"]


def main() -> None:
    names = sys.argv[1:] or [*TIMM, *(f"torchvision/{name}" for name in TORCHVISION)]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        data = write_shapes(Path(scratch, "data"), train=1, test=0)
        for name in names:
            torch.manual_seed(0)
            start = time.perf_counter()
            try:
                outcome = f"parity {attempt(name, data, Path(scratch, 'model')):.0e}"
            except Exception as error:
                failures += 1
                outcome = f"FAILED: {type(error).__name__}: {error}"
            print(f"{name}: {outcome} ({time.perf_counter() - start:.0f} s)", flush=True)
    print(f"{len(names) - failures} of {len(names)} passed")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
