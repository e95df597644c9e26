"""A training step on the `meta` device, which like a GPU refuses tensors that were left on the CPU."""

import os
import platform
import subprocess
import sys
from functools import partial

import pytest
import torch

import zoo
from zoo.training.assembly import facts_of
from zoo.training.augmentation import augment
from zoo.training.device import Device, to_device
from zoo.training.optimizer import make_optimizer
from zoo.training.preprocessing import Preprocessing
from zoo.training.ranks import SharedBatchNorm
from zoo.training.recipe import Augmentation, Training

META = Device(torch.device("meta"), torch.float32)
ALL = Augmentation(flip=True, shift=0.1, zoom=0.1, rotate=10, lighting=0.1, erase=0.2)


def test_the_device_notices_a_tensor_left_behind():
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=META.place) + torch.ones(2)


@pytest.mark.parametrize(
    ("backbone", "head", "step", "optimizer"),
    [
        ("dinov2-small", "linear", "normalise", "adamw"),
        ("resnet18", "mlp", "bgr", "nesterov"),
        ("fast-cnn", "cosine", "grey", "muon"),
        ("cifar-model-2", "linear", "zca", "adadelta"),
        ("small-cnn", "linear", "standardise", "adam"),
    ],
)
def test_a_step_stays_on_its_device(backbone, head, step, optimizer):
    options = {"weights": "none"} if backbone in ("dinov2-small", "resnet18") else {}
    network = zoo.GraphBuilder(zoo.backbone(backbone, 28, **options)).replace_head(zoo.Head(head, 3)).build()
    preprocessing = Preprocessing([zoo.Choice(name=step)], facts_of(network))
    to_device(torch.nn.ModuleList([preprocessing, network]), META, channels_last=True)
    stepper = make_optimizer(network, Training(optimizer=optimizer), solved_head=False, fused=False)
    with SharedBatchNorm():
        logits = network.train()(
            preprocessing(preprocessing.blank(4).to(META.place), partial(augment, settings=ALL))
        )
    logits.sum().backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    stepper.step()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="restricts x86 instructions")
def test_a_cpu_without_bfloat16_instructions_gets_float32():
    code = "from zoo.training.device import choose_device; print(choose_device('cpu'))"
    restricted = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=restricted, text=True) == "CPU, float32\n"
    )
