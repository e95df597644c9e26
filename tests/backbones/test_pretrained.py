import json

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import zoo
from zoo.graph.backbones import build_backbone
from zoo_plugins.backbones import vgg
from zoo_plugins.backbones.loading import weights

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
TINY = "test_resnet.r160_in1k"


def scrambled(module):
    """Weights that are not as any initialisation leaves them, such as zero."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return module.eval()


def assert_same_answers(backbone, reference):
    x = torch.rand(2, *backbone.input_shape)
    with torch.no_grad():
        torch.testing.assert_close(backbone.module(x), reference(x), atol=1e-4, rtol=1e-4)


def assert_rebuilds(backbone, folder):
    """As when a model folder is opened on another machine."""
    assert folder.name not in backbone.choice.model_dump_json()
    again = build_backbone(backbone.choice, zoo.BackboneRequest(backbone.input_shape, weights=False))
    again.module.load_state_dict(backbone.module.state_dict())
    assert_same_answers(again, backbone.module)
    facts = ("mean", "std", "classifier", "pretrained", "licence", "choice")
    assert [getattr(again, fact) for fact in facts] == [getattr(backbone, fact) for fact in facts]


def test_cached_weights_load_with_no_network(publish, tmp_path):
    reference = scrambled(timm.create_model(TINY))
    publish(TINY, reference)
    backbone = zoo.backbone("test_resnet", (48, 40))
    assert (backbone.input_shape, backbone.classifier, backbone.choice.name) == ((3, 40, 48), "fc", TINY)
    assert_same_answers(backbone, reference)
    assert_rebuilds(backbone, tmp_path)


def test_dinov2_joins_the_class_token_and_the_mean_at_any_grid(publish):
    reference = timm.create_model(DINOV2, dynamic_img_size=True, init_values=0.5).eval()
    publish(DINOV2, reference)
    tokens = reference.forward_features
    assert zoo.backbone(DINOV2).input_shape == (3, 168, 168)
    joined = zoo.backbone("dinov2-small", (42, 28))
    assert joined.classifier is None
    assert_same_answers(joined, lambda x: torch.cat([tokens(x)[:, 0], tokens(x)[:, 1:].mean(1)], 1))
    assert_same_answers(zoo.backbone("dinov2-small", 28, pooling="class"), reference)


@pytest.mark.parametrize(
    ("name", "size", "advice"),
    [
        ("test_vit", 50, "drop the rest at the edge. Use 48 or 64"),
        ("test_vit", (50, 32), "Use 48x32 or 64x32"),
        ("test_convnext", 66, "Use 64 or 68"),
        ("torchvision/squeezenet1_1", 8, "Use 32"),
    ],
)
def test_a_size_that_does_not_work_names_the_nearest(name, size, advice):
    with pytest.raises(zoo.UsageError, match=advice):
        zoo.backbone(name, size, weights="none")


@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "levit_128s", "crossvit_tiny_240"])
def test_twin_heads_become_one_with_the_same_logits(name, tmp_path):
    reference = scrambled(timm.create_model(name, num_classes=5))
    save_file(reference.state_dict(), tmp_path / "mine.safetensors")
    backbone = zoo.backbone(name, weights=str(tmp_path))
    assert backbone.module.get_submodule(backbone.classifier).out_features == 5
    assert_same_answers(backbone, reference)
    assert backbone.module.train()(torch.rand(2, *backbone.input_shape)).shape == (2, 5)


def test_a_folder_in_the_hub_layout(tmp_path):
    reference = scrambled(timm.create_model("test_vit", num_classes=4, depth=1, img_size=32))
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    facts = {"input_size": [3, 32, 32], "mean": [0.1, 0.2, 0.3], "file": str(tmp_path), "license": "mit"}
    config = {
        "architecture": "test_vit",
        "num_classes": 4,
        "model_args": {"depth": 1},
        "pretrained_cfg": facts,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    backbone = zoo.backbone(tmp_path)
    assert (backbone.input_shape, backbone.mean) == ((3, 32, 32), (0.1, 0.2, 0.3))
    assert_same_answers(backbone, reference)
    assert_rebuilds(backbone, tmp_path)
    with pytest.raises(zoo.UsageError, match="came from a local file"):
        build_backbone(backbone.choice, zoo.BackboneRequest())


@pytest.mark.parametrize(("classes", "classifier"), [(7, "fc"), (0, None)])
def test_a_bare_file_is_known_by_its_name(tmp_path, classes, classifier):
    reference = scrambled(timm.create_model(TINY, num_classes=classes))
    checkpoint = {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in reference.state_dict().items()}}
    torch.save(checkpoint, tmp_path / "best.pth")
    with pytest.raises(zoo.UsageError, match="which architecture"):
        zoo.backbone(tmp_path / "best.pth")
    backbone = zoo.backbone((tmp_path / "best.pth").rename(tmp_path / f"{TINY}.pth"))
    assert backbone.classifier == classifier
    assert_same_answers(backbone, reference)
    assert_rebuilds(backbone, tmp_path)


def test_a_folder_that_only_has_a_backbones_name_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_resnet").mkdir()
    assert not zoo.backbone("test_resnet", weights="none").pretrained


def test_wrong_weights_get_clear_errors(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "pickled.pt")
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    (tmp_path / "half.safetensors").write_bytes(b"\x10\0\0\0")
    messages = {
        "pickled.pt": "never loaded",
        "other.pt": "do not fit",
        "half.safetensors": "Could not read",
        "absent.pt": "do not exist",
    }
    for name in (TINY, "torchvision/squeezenet1_1"):
        for file, message in messages.items():
            with pytest.raises(zoo.ZooError, match=message):
                zoo.backbone(name, weights=str(tmp_path / file))


def test_a_family_that_timm_loads_leniently_still_refuses_other_weights(tmp_path):
    save_file({"stray": torch.zeros(2)}, tmp_path / "other.safetensors")
    with pytest.raises(zoo.ZooError, match="do not fit"):
        zoo.backbone("inception_v3.tv_in1k", weights=str(tmp_path))


def test_a_tensor_that_the_weights_miss_is_initialised():
    def half_loaded():
        layer = nn.Linear(2, 2)
        layer.load_state_dict({"weight": torch.eye(2)}, strict=False)
        return layer

    layer = weights.quickly(half_loaded)()
    assert torch.equal(layer.weight, torch.eye(2)) and layer.bias.isfinite().all()


def test_googlenet_keeps_its_input_transform_and_loses_its_side_outputs(tmp_path):
    reference = scrambled(torchvision.models.googlenet(transform_input=True, init_weights=False))
    file = tmp_path / torchvision.models.GoogLeNet_Weights.DEFAULT.url.rpartition("/")[2]
    torch.save(reference.state_dict(), file)
    backbone = zoo.backbone(file, 64)
    ours, rgb = torchvision.transforms.Normalize(backbone.mean, backbone.std), torch.rand(2, 3, 64, 64)
    theirs = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    torch.testing.assert_close(backbone.module(ours(rgb)), reference(theirs(rgb)))
    assert_rebuilds(backbone, tmp_path)
    assert backbone.module.train()(rgb).shape == (2, 1000)


@pytest.mark.parametrize("name", ["mnasnet0_5", "squeezenet1_1", "densenet121"])
def test_torchvision_weights_from_a_local_file(tmp_path, name):
    reference = scrambled(torchvision.models.get_model(name, num_classes=3))
    # DenseNet's published files have dots in these names, and no step counters.
    state = {
        key.replace(".conv1.", ".conv.1.") if "denselayer" in key else key: tensor
        for key, tensor in reference.state_dict().items()
        if "num_batches" not in key
    }
    save_file(state, tmp_path / "mine.safetensors")
    backbone = zoo.backbone(f"torchvision/{name}", 64, weights=str(tmp_path / "mine.safetensors"))
    assert_same_answers(backbone, reference)
    assert_rebuilds(backbone, tmp_path)


def test_a_torchvision_tag_chooses_the_size():
    with torch.device("meta"):
        swag = zoo.backbone("torchvision/vit_b_16", tag="IMAGENET1K_SWAG_E2E_V1", weights="none")
    assert swag.input_shape == (3, 384, 384)
    with pytest.raises(zoo.UsageError, match="Use one of IMAGENET1K_V1"):
        zoo.backbone("torchvision/resnet18", tag="V9")


@pytest.mark.parametrize("library", [timm.create_model, torchvision.models.get_model])
def test_vgg16_takes_either_librarys_tensors_in_layer_order(library):
    with torch.device("meta"):
        state = library("vgg16").state_dict()
    ordered = vgg._in_layer_order(dict(sorted(state.items())))
    assert list(map(id, ordered)) == list(map(id, state.values()))
