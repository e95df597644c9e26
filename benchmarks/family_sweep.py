"""Cut, new head, a training step and a verified export, for the smallest model of many families.

All layers train, from random weights, so nothing is downloaded. Give names to try only those.
"""

import sys
import tempfile
import time
from pathlib import Path

import zoo
from zoo_plugins.datasets.shapes import write_shapes

TORCHVISION = """
alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3 maxvit_t mnasnet0_5
mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5
squeezenet1_1 swin_t swin_v2_t vgg11 vit_b_32 wide_resnet50_2
""".split()  # noqa: SIM905
TIMM = """
cait_xxs24_224 coat_lite_tiny convit_tiny convnext_atto convnextv2_atto cspresnet50 deit_tiny_distilled_patch16_224
dla34 dpn68 edgenext_xx_small efficientformer_l1 efficientnet_lite0 efficientvit_b0 eva02_tiny_patch14_224
fastvit_t8 ghostnet_050 hgnetv2_b0 levit_128s mixer_s32_224 mobilenetv4_conv_small mobileone_s0 mobilevit_xxs
nf_regnet_b0 pit_ti_224 poolformer_s12 pvt_v2_b0 regnety_002 repvgg_a0 resnest14d resnet10t rexnet_100 tiny_vit_5m_224
vit_tiny_patch16_224 xcit_nano_12_p16_224
""".split()  # noqa: SIM905


def attempt(name: str, data: Path, output: Path) -> float:
    """Returns the largest difference between the file's probabilities and PyTorch's."""
    backbone = {"name": name, "weights": "none"}
    model = zoo.train(data, output, backbone=backbone, epochs=1, keep="last", learning_rate=1e-4, force=True)
    return model.metrics["parity"]


def main() -> None:
    names = sys.argv[1:] or [*(f"torchvision/{name}" for name in TORCHVISION), *TIMM]
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        data = write_shapes(Path(scratch, "data"), train=1, test=0)
        for name in names:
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
