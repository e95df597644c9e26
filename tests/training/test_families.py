"""A sample of the sweep in benchmarks/family_sweep.py."""

import runpy
from pathlib import Path

import pytest
import torch

from zoo_plugins.datasets.named.shapes import write_shapes

SWEEP = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/family_sweep.py"))


@pytest.mark.parametrize(
    "name",
    ["torchvision/shufflenet_v2_x0_5", "torchvision/squeezenet1_1", "convnext_atto", "vit_tiny_patch16_224"],
)
def test_cut_head_step_and_export(name, tmp_path):
    torch.manual_seed(0)
    assert SWEEP["attempt"](name, write_shapes(tmp_path / "data", train=1, test=0), tmp_path / "model") < 1e-3
