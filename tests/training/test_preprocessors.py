import pytest
import torch

import zoo
from zoo.fit.assembly.preprocessing import Preprocessing
from zoo.inputs.pictures import Pictures


def fitted(choice, pixels):
    backbone = zoo.Backbone(module=torch.nn.Identity(), input_shape=(3, *pixels.shape[1:3]))
    stage = Preprocessing([zoo.Choice.parse(choice, "")], backbone, Pictures())
    return stage.fitted([zoo.Sample("", picture.numpy(), "a") for picture in pixels])


@pytest.fixture
def pixels():
    torch.manual_seed(0)
    return (torch.rand(600, 4, 4, 3) * 60 + torch.rand(600, 1, 1, 1) * 100 + torch.tensor([0, 30, 90])).byte()


def test_standardise_gives_each_channel_mean_0_and_deviation_1(pixels):
    std, mean = torch.std_mean(fitted("standardise", pixels)(pixels), (0, 2, 3))
    assert (mean.tolist(), std.tolist()) == (
        pytest.approx([0] * 3, abs=1e-4),
        pytest.approx([1] * 3, abs=1e-3),
    )


def test_zca_whitens(pixels):
    rows = fitted("zca", pixels)(pixels).flatten(1)
    torch.testing.assert_close(rows.T @ rows / len(rows), torch.eye(48), atol=2e-3, rtol=0)


def test_zca_on_fewer_samples_than_values_does_not_blow_up_new_ones(pixels):
    assert fitted("zca", pixels[:20])(pixels[20:]).std() < 2


def test_bgr_reverses_the_channels_and_subtracts(pixels):
    given = fitted({"name": "bgr", "mean": 114}, pixels)(pixels)
    assert given[0, :, 0, 0].tolist() == pytest.approx(
        [int(value) - 114 for value in pixels[0, 0, 0].flip(0)], abs=1e-3
    )
    assert fitted("bgr", pixels)(pixels).mean((0, 2, 3)).tolist() == pytest.approx([0] * 3, abs=1e-2)


def test_the_backbones_normalisation_stays_beside_a_geometry(tiny):
    stage = Preprocessing([zoo.Choice(name="pad")], zoo.backbone(tiny), Pictures())
    assert stage(stage.blank(1).fill_(255)).unique().tolist() == [2.0]


@pytest.mark.parametrize("name", ["standardise", "zca", "bgr", "raw", "grey"])
def test_each_is_exported(name, colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, preprocess=name, size=8)
    assert model.metrics["parity"] < 1e-3


def test_they_are_fitted_on_training_pictures_alone(tmp_path, tiny, paint):
    from safetensors.torch import load_file

    paint(tmp_path / "data/train", 5, {"a": (50,) * 3, "b": (52,) * 3}, spread=1)
    paint(tmp_path / "data/valid", 5, {"a": (220,) * 3}, seed=1)
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny, preprocess="standardise")
    mean = load_file(model.folder / "weights.safetensors")["preprocessing.steps.0.mean"]
    assert mean.flatten().tolist() == pytest.approx([0.2] * 3, abs=0.02)
