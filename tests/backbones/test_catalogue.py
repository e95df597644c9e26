import subprocess
import sys

import pytest
import timm
import torch

import zoo
from zoo.graph.backbones import build_backbone
from zoo.registry import registry
from zoo_plugins.backbones import pretrained


def test_listing_imports_no_heavy_library():
    code = (
        "import sys; from zoo.registry import registry; assert registry().entries('backbones');"
        "print({'torch', 'timm', 'h5py'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("short", list(pretrained()), ids=lambda spec: spec.name)
def test_short_names_list_what_timm_says(short):
    full = registry().find("backbones", short.summary.split()[0].rstrip(":")).spec
    assert (short.size, short.licence) == (full.size, full.licence)


def test_families_list_their_members():
    specs = {entry.spec.name: entry.spec for entry in registry().entries("backbones", members=True)}
    assert specs.keys() >= {*timm.list_pretrained(), "torchvision/resnet18", "small-cnn"}
    assert specs["torchvision/inception_v3"].size == 299
    assert "ImageNet" in specs["resnet50.a1_in1k"].licence
    assert specs["vit_small_patch16_dinov3.lvd1689m"].licence == "dinov3-license"


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("dinov2-smal", "dinov2-small"),
        ("resnet18.tv_in2k", "resnet18.tv_in1k"),
        ("torchvision/vg16", "vgg16"),
    ],
)
def test_a_misspelt_name_gets_the_nearest(name, nearest):
    with pytest.raises(zoo.UsageError, match=f"Did you mean .*{nearest}'"):
        zoo.backbone(name)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("cifar-model-1", 1_626_442), ("cifar-model-2", 918_090), ("cats-dogs-net", 516_986)],
)
def test_the_tutorials_networks(name, parameters):
    backbone = zoo.backbone(name)
    assert sum(p.numel() for p in backbone.module.parameters()) == parameters
    assert (backbone.pretrained, backbone.classifier) == (False, "predictions")
    assert backbone.module.fc.activation is not None and backbone.module.predictions.activation is None


@pytest.mark.parametrize("size", [(1, 1), (33, 20)])
@pytest.mark.parametrize(("name", "features"), [("small-cnn", 64), ("cats-dogs-resnet", 128)])
def test_globally_pooled_networks_take_any_size(name, features, size):
    backbone = zoo.backbone(name, size)
    assert backbone.module(torch.rand(2, 3, size[1], size[0])).shape == (2, features)


def test_too_small_a_size_names_one_that_works():
    with pytest.raises(zoo.UsageError, match=r"size of 8\. Use 32"):
        zoo.backbone("cifar-model-2", 8)


def test_only_identity_takes_a_table():
    table, rows = zoo.BackboneRequest((5,)), torch.rand(2, 5)
    assert torch.equal(build_backbone(zoo.Choice(name="identity"), table).module(rows), rows)
    with pytest.raises(zoo.UsageError, match="takes RGB pictures"):
        build_backbone(zoo.Choice(name="small-cnn"), table)


def test_vgg16_has_keras_names():
    with torch.device("meta"):
        module = zoo.backbone("vgg16", weights="none").module
    names = [name for name, _ in module.named_children()]
    assert names[:3] == ["block1_conv1", "block1_conv2", "block1_pool"]
    assert names[-5:] == ["block5_pool", "flatten", "fc1", "fc2", "predictions"]
    assert sum(p.numel() for name, p in module.named_parameters() if "predictions" not in name) == 134_260_544
