"""Weights as training frameworks save them."""

import argparse
import collections
import functools
import json
import pathlib

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import zoo
from zoo.graph.backbones import build_backbone
from zoo.progress import collected_notices
from zoo_plugins.backbones import vgg
from zoo_plugins.backbones.loading import checkpoints

TIMM, TORCHVISION = "test_resnet", "torchvision/squeezenet1_1"


def network(name, classes=3):
    torch.manual_seed(classes)
    create = torchvision.models.get_model if name.startswith("torchvision/") else timm.create_model
    return create(name.removeprefix("torchvision/"), num_classes=classes).eval()


def under(prefix, module):
    return {prefix + key: tensor for key, tensor in module.state_dict().items()}


def load(name, checkpoint, path, **options):
    """The backbone, and the notices that loading it gave."""
    (save_file if path.suffix == ".safetensors" else torch.save)(checkpoint, path)
    with collected_notices() as notices:
        return zoo.backbone(name, weights=str(path), **options), " ".join(notices)


def assert_holds(backbone, module):
    torch.testing.assert_close(backbone.module.state_dict(), module.state_dict(), rtol=0, atol=0)


class AttributeDict(dict):
    pass


class Layers(list):
    pass


class Trap:
    """Unpickling it writes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", [TIMM, TORCHVISION])
@pytest.mark.parametrize("prefix", ["model.", "backbone.", "net.module._orig_mod.encoder."])
def test_a_lightning_checkpoint_loads_and_none_of_its_code_runs(tmp_path, name, prefix):
    module = network(name)
    settings = AttributeDict(
        folder=pathlib.Path("data"),
        rate=np.float64(0.1),
        loss=nn.CrossEntropyLoss(torch.ones(3)),
        optimizer=functools.partial(torch.optim.Adam, lr=0.1),
        layers=Layers([1, {2}]),
        counts=collections.defaultdict(list, a=[np.arange(3)]),
        trap=Trap(tmp_path / "ran"),
    )
    checkpoint = {
        "epoch": 3,
        "pytorch-lightning_version": "2.6.6",
        "state_dict": under(prefix, module) | {"criterion.weight": torch.ones(3)},
        "callbacks": {"ModelCheckpoint{'monitor': None}": {"best_model_score": torch.tensor(0.3)}, Trap: {}},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3)}}}],
        "hyper_parameters": settings,
    }
    backbone, notices = load(name, checkpoint, tmp_path / "epoch=3-step=40.ckpt")
    assert_holds(backbone, module)
    assert notices.endswith("Left out: state_dict.criterion.")
    assert not (tmp_path / "ran").exists()


def test_shared_strided_and_half_tensors_survive_beside_objects(tmp_path):
    whole = torch.arange(24.0).view(2, 3, 4)
    tensors = {"a": whole[1].T, "b": nn.Parameter(whole), "c": whole.bfloat16(), "d": torch.empty(0, 2)}
    torch.save({"state_dict": tensors, "folder": tmp_path}, tmp_path / "mine.ckpt")
    torch.testing.assert_close(checkpoints.published(tmp_path / "mine.ckpt"), tensors, rtol=0, atol=0)


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize(
    "prefix", ["module._orig_mod.", "_orig_mod.module.", "module.module._forward_module."]
)
def test_wrappers_in_any_order_and_at_any_depth(tmp_path, prefix, suffix):
    module = network(TIMM)
    state = {k.replace("layer1.", "layer1._orig_mod."): tensor for k, tensor in under(prefix, module).items()}
    backbone, notices = load(TIMM, state, tmp_path / f"mine{suffix}")
    assert_holds(backbone, module)
    assert not notices


def test_the_legacy_format_keeps_types_views_and_empty_tensors_and_is_refused_when_cut(tmp_path):
    values = torch.arange(12.0).view(3, 4)
    state = {"all": values, "view": values.T[1:], "half": values.bfloat16(), "none": torch.ones(0)}
    state |= {"count": torch.tensor(7), "parameter": torch.nn.Parameter(values + 1)}
    path = tmp_path / "old.pth"
    torch.save(state | {"object": tmp_path}, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(checkpoints.published(path), state, rtol=0, atol=0)
    for last in ("all", "none"):  # cut within a storage, and within its length
        torch.save({last: state[last]}, path, _use_new_zipfile_serialization=False)
        path.write_bytes(path.read_bytes()[:-1])
        with pytest.raises(zoo.ZooError, match="cut short"):
            checkpoints.published(path)


@pytest.mark.parametrize("is_zip", [True, False])
def test_timms_training_checkpoint_and_its_average(tmp_path, is_zip):
    module, average = network(TIMM), network(TIMM, 4)
    checkpoint = {
        "args": argparse.Namespace(lr=0.1),
        "state_dict": module.state_dict(),
        "state_dict_ema": under("module.", average),
        "metric": 71.2,
    }
    torch.save(checkpoint, tmp_path / "model_best.pth.tar", _use_new_zipfile_serialization=is_zip)
    with collected_notices() as notices:
        assert_holds(zoo.backbone(TIMM, weights=str(tmp_path)), module)
    assert "Left out: state_dict_ema" in notices[0]
    assert_holds(zoo.backbone(TIMM, weights=str(tmp_path), prefix="state_dict_ema"), average)


def test_two_networks_in_one_file_need_a_choice(tmp_path):
    student, teacher = network(TIMM), network(TIMM, 4)
    checkpoint = {"state_dict": under("student.", student) | under("teacher.", teacher)}
    with pytest.raises(zoo.UsageError, match=r"'state_dict.teacher'.*prefix=state_dict.student"):
        load(TIMM, checkpoint, tmp_path / "mine.ckpt")
    assert_holds(load(TIMM, checkpoint, tmp_path / "mine.ckpt", prefix="state_dict.teacher")[0], teacher)
    with pytest.raises(zoo.UsageError, match=r"No key .* starts with 'tutor'"):
        load(TIMM, checkpoint, tmp_path / "mine.ckpt", prefix="tutor")


@pytest.mark.parametrize("name", [TIMM, "torchvision/shufflenet_v2_x0_5"])
@pytest.mark.parametrize("cut", ["identity", "own head", "children"])
def test_a_network_whose_head_was_cut_off_gives_its_features(tmp_path, name, cut):
    module = network(name)
    head = nn.Sequential(nn.Dropout(), nn.Linear(module.fc.in_features, 2))
    module.fc = head if cut == "own head" else nn.Identity()
    body = nn.Sequential(*list(module.children())[:-1]) if cut == "children" else module
    state = under("backbone.", body) | ({} if cut == "own head" else under("head.", head))
    backbone, notices = load(name, {"state_dict": state}, tmp_path / "mine.ckpt")
    module.fc = nn.Identity()
    assert_holds(backbone, module)
    assert backbone.classifier is None and ("fc.1" if cut == "own head" else "state_dict.head") in notices
    again = build_backbone(backbone.choice, zoo.BackboneRequest(weights=False))
    assert again.module.state_dict().keys() == module.state_dict().keys()


def test_vgg16_is_found_under_a_prefix(tmp_path):
    with torch.device("meta"):
        keys = torchvision.models.vgg16().state_dict()
    torch.save({"state_dict": {f"model.{key}": torch.ones(1) for key in keys}}, tmp_path / "mine.ckpt")
    names = checkpoints.key_names(vgg._published_layout())
    assert checkpoints.network_in(tmp_path / "mine.ckpt", names, [], None).keys() == keys.keys()


@pytest.mark.parametrize("name", ["dla46_c", TIMM, "torchvision/shufflenet_v2_x0_5"])
def test_weights_never_load_in_part(tmp_path, name):
    """timm itself loads DLA leniently."""
    state = under("model.", network(name))
    statistic = next(key for key in state if key.endswith("running_var"))
    deeper = state | {statistic.replace("running_var", "9.weight"): torch.ones(3)}
    for damaged in ({key: tensor for key, tensor in state.items() if key != statistic}, deeper):
        with pytest.raises(zoo.ZooError, match="do not fit"):
            load(name, damaged, tmp_path / "mine.pth")


def test_a_part_that_a_lenient_family_lacks_is_announced(tmp_path):
    state = under("", network("dla46_c")) | {"auxiliary.weight": torch.ones(3)}
    assert "left out: auxiliary" in load("dla46_c", state, tmp_path / "mine.pth")[1]


def test_a_tag_is_needed_where_it_decides_the_normalisation(tmp_path):
    state = network("mobilenetv4_conv_small").state_dict()
    with pytest.raises(zoo.UsageError, match=r"with the tag.*e3600_r256_in1k \(mean 0.5"):
        load("mobilenetv4_conv_small", state, tmp_path / "mine.pth")
    assert load("mobilenetv4_conv_small.e3600_r256_in1k", state, tmp_path / "mine.pth")[0].mean == (0.5,) * 3


def test_a_configuration_beside_the_weights_tells_the_normalisation(tmp_path):
    config = {"architecture": TIMM, "pretrained_cfg": {"mean": [0.1, 0.2, 0.3]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone, _ = load(TIMM, network(TIMM).state_dict(), tmp_path / "model.safetensors")
    again = build_backbone(backbone.choice, zoo.BackboneRequest(weights=False))
    assert backbone.mean == again.mean == (0.1, 0.2, 0.3)
