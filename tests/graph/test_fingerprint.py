"""Whatever changes what a frozen module computes must change its fingerprint, and nothing else may."""

import collections
import dataclasses
import enum
import functools
import logging
import os
import pathlib
import re
import subprocess
import sys
import threading
import types

import numpy as np
import pytest
import torch
from timm.models.levit import Attention
from torch import nn

from zoo import Dense, GraphBuilder


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    scale: object


class Config:
    def __init__(self, scale):
        self.inner = types.SimpleNamespace(scale=scale, parent=self)


class Forgetful:
    def __init__(self, scale):
        self.scale = scale

    def __getstate__(self):
        return {}

    def __deepcopy__(self, _memo):
        return self


class Mode(enum.IntEnum):
    ONE = 1
    TWO = 2


class Holder(nn.Module):
    def __init__(self, **attributes):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        vars(self).update(attributes)

    def forward(self, x):
        return x * self.weight


def frozen(module, shape=(4,)):
    return GraphBuilder(nn.Sequential(module), shape).replace_head(Dense(2)).freeze_features().build()


def fingerprint(module):
    return frozen(module).split().fingerprint()


VALUES = {
    "dict": lambda n: {"a": {"b": [n]}},
    "dict's order": lambda n: dict.fromkeys("ab" if n == 1 else "ba"),
    "set": lambda n: {"a", "b", "c", frozenset({n, "d"})},
    "array": lambda n: np.where(np.arange(5000) == 2500, n, 0),
    "array of objects": lambda n: np.array([{"a": n}]),
    "array's shape": lambda n: np.zeros((n, 2 // n)),
    "numpy number": np.float32,
    "tensor in a dict": lambda n: {"a": torch.tensor(n)},
    "tensor's shape": lambda n: torch.zeros(n, 2 // n),
    "module in a list": lambda n: [nn.LeakyReLU(n)],
    "dataclass": Settings,
    "nested objects": Config,
    "object that hides its state": Forgetful,
    "partial": lambda n: functools.partial(torch.mul, other=n),
    "closure": lambda n: lambda x: x * n,
    "default": lambda n: lambda x, k=n: x * k,
    "bound method": lambda n: {"a": n}.get,
    "function with a cache": lambda n: functools.cache(lambda: n),
    "enum": Mode,
    "deque": lambda n: collections.deque([n]),
    "defaultdict": lambda n: collections.defaultdict(list, a=n),
    "bytes": bytes,
    "range": range,
    "path": lambda n: pathlib.Path(str(n)),
    "pattern": lambda n: re.compile(str(n)),
    "beside a logger": lambda n: (logging.getLogger("mine"), n),
}


@pytest.mark.parametrize("kind", VALUES)
def test_a_changed_attribute_is_a_miss(kind):
    first, again, other = (fingerprint(Holder(value=VALUES[kind](n))) for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", ["dropout", "cache", "_private"])
def test_no_name_hides_an_attribute(name):
    assert fingerprint(Holder(**{name: {"a": 1}})) != fingerprint(Holder(**{name: {"a": 2}}))


SOURCE = """
import torch
from torch import nn

SCALE = {constant}

def helper(x):
    return x * SCALE * settings.scale + {function}

class Base(nn.Module):
    shift = {class_attribute}

    def forward(self, x):
        return x + {base}

class Mine(Base):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))

    @torch.no_grad()
    def forward(self, x):
        return self.step(super().forward(x)) * self.weight * self.gain * self.fixed()

    def step(self, x):
        return helper(x) * {method} + sum(self.shift * {inner} for _ in range(2))

    @property
    def gain(self):
        return {property}

    @staticmethod
    def fixed():
        return {static}
"""
PLACES = [*re.findall(r"\{(\w+)\}", SOURCE), "imported"]


@pytest.mark.parametrize("place", PLACES)
def test_changed_code_is_a_miss(place):
    def written(number):
        numbers = dict.fromkeys(PLACES, 1) | {place: number}
        scope = {"__name__": "mine", "settings": types.ModuleType("settings")}
        scope["settings"].scale = numbers["imported"]
        exec(SOURCE.format(**numbers), scope)
        return fingerprint(scope["Mine"]())

    assert written(1) == written(1) != written(2)


def hooked(n):
    layer = Holder()
    layer.register_forward_hook(lambda _layer, _inputs, output: output * n)
    return layer


def test_hooks_count():
    before = Holder()
    before.register_forward_pre_hook(lambda _layer, inputs: -inputs[0])
    assert fingerprint(hooked(1)) == fingerprint(hooked(1))
    assert len(set(map(fingerprint, [Holder(), before, hooked(1), hooked(2)]))) == 4


def test_a_patched_library_method_is_a_miss(monkeypatch):
    network = frozen(nn.Sequential(nn.Conv1d(2, 2, 1), nn.ReLU()), (2, 4))
    before = network.split().fingerprint()
    monkeypatch.setattr(nn.Conv1d, "_conv_forward", lambda _self, x, *_weights: x)
    assert network.split().fingerprint() != before


def test_what_cannot_be_hashed_is_always_a_miss():
    lock = threading.Lock()
    split = frozen(Holder(value=lambda: lock)).split()
    assert split.fingerprint() != split.fingerprint()


def test_a_forward_pass_that_fills_timms_cache_changes_nothing():
    attention = Attention(4, 2, num_heads=2, resolution=2)
    attention.is_vertex = True
    network = frozen(attention, (4, 4))
    before = network.split().fingerprint()
    with torch.no_grad():
        network(torch.rand(3, 4, 4))
    assert network.split().fingerprint() == before
    network.get_submodule("0").attention_bias_cache = {"cpu": torch.rand(2)}  # as timm 1.0 fills it
    assert network.split().fingerprint() == before


def everything():
    return fingerprint(nn.Sequential(Holder(**{kind: make(1) for kind, make in VALUES.items()}), hooked(2)))


def test_it_is_the_same_in_another_process():
    code = f"import runpy; print(runpy.run_path({__file__!r}, run_name={__name__!r})['everything']())"
    there = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert there.strip() == everything()
