"""The loop's own step on the `meta` device, which like a GPU refuses tensors that were left on the CPU."""

import os
import platform
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

from zoo.fit.assembly.candidate import assemble
from zoo.fit.device import Device, to_device
from zoo.fit.extractors import Body
from zoo.fit.steps import loop
from zoo.fit.steps.optimizer import make_optimizer
from zoo.preparation.prepare import prepare
from zoo.recipe.files import resolve_recipe

META = Device(torch.device("meta"), torch.float32)
AUGMENT = {"flip": True, "shift": 0.1, "zoom": 0.1, "rotate": 10, "lighting": 0.1, "erase": 0.2}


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
def test_a_step_stays_on_its_device(colours, monkeypatch, backbone, head, step, optimizer):
    # The meta device has neither autocast nor fused optimisers.
    monkeypatch.setattr(Device, "autocast", nullcontext)
    monkeypatch.setattr(loop, "make_optimizer", lambda *given, fused: make_optimizer(*given, fused=False))
    choice = {"name": backbone, **({"weights": "none"} if backbone in ("dinov2-small", "resnet18") else {})}
    settings = {
        "backbone": choice,
        "head": head,
        "preprocess": step,
        "optimizer": optimizer,
        "augment": AUGMENT,
    }
    recipe = resolve_recipe(None, {"data": colours, "size": 28, **settings})
    candidate = assemble(recipe, prepare(recipe))
    network, samples = candidate.network, candidate.splits.train
    body, targets = Body(candidate.preprocessing, network.split(), samples), candidate.task.targets(samples)
    objective = candidate.task.objective(network.output_layer, targets, candidate.method, META.torch_device)
    to_device(torch.nn.ModuleList([network, body, body.cut.trainable]), META, channels_last=True).train()
    batch = body.preprocessing.blank(4).to(META.torch_device), targets[:4].to(META.torch_device)
    step = loop.Loop(network, body, META, candidate.method, objective)._step
    figures = step(1.0, batch, torch.arange(4), raw=True, share=1)
    assert (figures.shape, figures.is_meta) == ((2,), True)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="restricts x86 instructions")
def test_a_cpu_without_bfloat16_instructions_gets_float32():
    code = "from zoo.fit.device import choose_device; print(choose_device('cpu'))"
    restricted = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=restricted, text=True) == "CPU, float32\n"
    )
