"""The defaults for pretrained layers, and the parts that they rest on."""

import itertools
import tomllib

import numpy as np
import pytest
import torch
from PIL import Image, ImageChops, ImageDraw, ImageOps
from torch import nn

import zoo
from zoo.fit.assembly.candidate import assemble
from zoo.fit.steps.augmentation import augment
from zoo.fit.steps.depthwise import FastDepthwiseMode
from zoo.fit.steps.optimizer import make_optimizer
from zoo.preparation.prepare import prepare
from zoo.recipe.files import resolve_recipe
from zoo.recipe.methods import Augmentation
from zoo.tasks.unknown.typicality import Atypical


def candidate_for(data, backbone, **settings):
    recipe = resolve_recipe(
        None, {"data": data, "backbone": backbone, "freeze": "none", "find_related": False, **settings}
    )
    return assemble(recipe, prepare(recipe))


def wedges(folder, angles, count=40):
    """Triangles that point in each class's directions, in degrees."""
    random = np.random.default_rng(1)  # about one draw in fifty refuses a safe flip, as a test at 1% must
    for label, own in angles.items():
        (folder / label).mkdir(parents=True)
        for number in range(count):
            picture = Image.fromarray(random.integers(0, 60, (48, 48, 3), np.uint8))
            ImageDraw.Draw(wedge := Image.new("L", (48, 48))).regular_polygon(
                (23.5, 23.5, random.uniform(10, 20)), 3, 30, 255
            )
            wedge = ImageChops.lighter(wedge, ImageOps.flip(wedge))  # drawing leaves it a pixel askew
            shift = random.integers(-4, 5, 2).tolist()
            picture.paste("white", mask=wedge.rotate(random.choice(own), Image.BILINEAR, translate=shift))
            picture.save(folder / label / f"{number}.png")
    return folder


@pytest.mark.parametrize(
    ("angles", "count", "safe"),
    [
        ({"a": range(360), "b": range(360)}, 100, {"flip", "flip_vertical", "turn"}),
        ({"a": range(360), "b": range(360)}, 3, set()),
        ({"left": [0], "right": [180]}, 100, {"flip_vertical"}),
        ({"up": [90], "down": [270]}, 100, {"flip"}),
        ({"left": [0], "right": [180]} | {str(n): range(360) for n in range(30)}, 12, {"flip_vertical"}),
    ],
    ids=["any way up", "too few to tell", "left and right", "up and down", "two classes among many"],
)
def test_flips_and_turns_are_learnt_from_the_data(tmp_path, tiny, angles, count, safe):
    settings = candidate_for(wedges(tmp_path, angles, count), tiny, size=48).method.augment
    assert {key for key in ("flip", "flip_vertical", "turn") if getattr(settings, key)} == safe


@pytest.mark.parametrize(
    ("angles", "degrees"), [({"left": [0], "right": [180]}, 10), ({"true": [0], "askew": [12]}, 0)]
)
def test_pictures_are_tilted_unless_classes_differ_by_a_tilt(tmp_path, tiny, angles, degrees):
    assert candidate_for(wedges(tmp_path, angles), tiny, size=48).method.augment.rotate == degrees


def test_turns_give_all_eight_views():
    torch.manual_seed(0)
    pictures = torch.arange(4.0).view(1, 1, 2, 2).expand(200, 3, 2, 2)
    for settings, views in (
        ({"turn": True}, 4),
        ({"turn": True, "flip": True}, 8),
        ({"flip_vertical": True}, 2),
    ):
        assert len(augment(pictures, Augmentation(**settings)).unique(dim=0)) == views
    assert augment(torch.rand(9, 3, 2, 4), Augmentation(turn=True)).shape == (9, 3, 2, 4)


def test_length_rate_and_batch_norm_follow_the_number_of_samples(paint, tmp_path, tiny):
    few, many = (candidate_for(paint(tmp_path / str(n), n), tiny).method for n in (5, 140))
    assert few.epochs > many.epochs
    assert few.learning_rate.trained < many.learning_rate.trained
    assert (few.batch_norm, many.batch_norm) == ("frozen", "update")


def test_the_users_settings_win(colours, tiny):
    own = {
        "augment": {},
        "label_smoothing": 0,
        "batch_norm": "update",
        "refit_epochs": 0,
        "learning_rate": 0.01,
    }
    candidate = candidate_for(colours, tiny, **own)
    method = candidate.method
    assert not (method.augment or method.label_smoothing or method.refit_epochs)
    assert (method.batch_norm, method.learning_rate.trained) == ("update", 0.01)
    assert candidate.splits.test


@pytest.mark.parametrize("settings", [{"holdout": 0.2}, {"keep": "loss"}, {"patience": 2}], ids=str)
def test_samples_that_choose_the_epoch_never_give_the_headline(colours, tiny, settings):
    candidate = candidate_for(colours, tiny, **settings)
    assert (candidate.method.refit_epochs, bool(candidate.splits.test)) == (0, True)


@pytest.mark.parametrize(("mode", "moves"), [("frozen", False), ("update", True)])
def test_batch_norm_keeps_or_updates_its_statistics(colours, tiny, tmp_path, mode, moves):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, freeze="none", epochs=1, batch_norm=mode)
    assert bool(zoo.load(model).norm1.running_mean.any()) == moves
    assert model.metrics["training_samples"] == 36
    assert tomllib.loads((model.folder / "recipe.toml").read_text())["training"]["refit_epochs"] == 1


def test_layer_decay_lowers_the_rates_of_early_layers(colours, tiny):
    candidate = candidate_for(colours, tiny, learning_rate=0.01, layer_decay=0.1)
    groups = make_optimizer(candidate.network, candidate.method, fused=None).param_groups
    rates = {id(weight): group["peak"] for group in groups for weight in group["params"]}
    along = [
        rates[id(layer.weight)] for layer in (getattr(candidate.network, n) for n in ("conv1", "conv2", "fc"))
    ]
    assert along == pytest.approx([0.01 * 0.1**0.8, 0.01 * 0.1**0.4, 0.01])


@pytest.mark.parametrize(
    ("side", "stride", "size"), list(itertools.product((3, 5, 7), (1, 2), ((8, 8), (7, 10), (2, 1))))
)
def test_depthwise_gradients_are_pytorchs(side, stride, size):
    torch.manual_seed(0)
    layer = nn.Conv2d(4, 4, side, stride, side // 2, groups=4).double()
    values = torch.randn(3, 4, *size).double().contiguous(memory_format=torch.channels_last).requires_grad_()
    with FastDepthwiseMode():
        fast = layer(values)
    usual = layer(values)
    is_replaced = type(fast.grad_fn) is not type(usual.grad_fn)
    assert is_replaced == ((side, stride) != (3, 1))
    gradient, inputs = torch.randn_like(usual), (values, layer.weight, layer.bias)
    torch.testing.assert_close(fast, usual)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, gradient) for each in (fast, usual)))


def test_atypical_statistics_are_flagged_and_ordinary_ones_are_not():
    torch.manual_seed(0)
    mixing = torch.randn(5, 60)
    train, fresh = (torch.randn(count, 5) @ mixing + 0.1 * torch.randn(count, 60) for count in (200, 500))
    check = Atypical(train, torch.arange(200) % 5)
    assert check(fresh).float().mean() < 0.01
    assert check(fresh[:, torch.randperm(60)]).float().mean() > 0.95


def test_unfreezing_a_saved_run_gets_the_defaults_of_fine_tuning(colours, tiny, tmp_path):
    first = zoo.train(colours, tmp_path / "first", backbone=tiny, epochs=1)
    recipe = resolve_recipe(first.folder, {"freeze": "none"})
    assert assemble(recipe, prepare(recipe)).method == candidate_for(colours, tiny, epochs=1).method
