"""Reading a frozen network at several depths."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge

import zoo
from zoo.fit.methods import depth_weights
from zoo.tasks.evidence import Solution
from zoo.tasks.ridge import ridge_path


def taps(network):
    graph = network.current_graph()
    return [graph.vertices[name].inputs[0] for name in graph.vertices["depths"].inputs[1:]]


@pytest.mark.parametrize(
    ("name", "expected", "width"),
    [
        ("dinov2-small", ["blocks.2.add@2", "blocks.5.add@2", "blocks.8.add@2", "norm"], 768 + 4 * 4 * 384),
        ("resnet18", [f"layer{n}.1.act2" for n in (1, 2, 3, 4)], 512 + 3 * (64 + 128 + 256 + 512)),
    ],
)
def test_depths_are_the_ends_of_evenly_spread_blocks(name, expected, width):
    network = zoo.GraphBuilder(zoo.backbone(name, 56, weights="none")).read_at_depths().build()
    assert (taps(network), network.output_shapes) == (expected, ((width,),))


def test_named_depths_give_their_statistics(tiny):
    backbone = zoo.backbone(tiny, (20, 12))
    pictures, layers = torch.randn(2, 3, 12, 20), backbone.module.eval()
    values = layers[:3](pictures).flatten(2)
    spread = (values - values.mean(2, keepdim=True)).abs().mean(2)
    expected = torch.cat([layers[:-1](pictures), values.mean(2), values.amax(2), spread], 1)
    torch.testing.assert_close(zoo.GraphBuilder(backbone).read_at_depths("act1").build()(pictures), expected)
    with pytest.raises(zoo.UsageError, match="neither a feature map nor a row of tokens"):
        zoo.GraphBuilder(backbone).read_at_depths("flatten")


def specks(folder, count, seed):
    """Noise, in half of which one pixel is bright. A mean over the picture hardly shows it."""
    random = np.random.default_rng(seed)
    for label in ("clean", "speck"):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            pixels = (
                (random.uniform(40, 100, 3) + random.normal(0, 12, (16, 16, 3))).clip(0, 255).astype(np.uint8)
            )
            if label == "speck":
                pixels[tuple(random.integers(3, 13, 2))] = 255
            Image.fromarray(pixels).save(folder / label / f"{number}.png")
    return folder


@pytest.mark.parametrize("tuning", [{}, {"pilot": 50, "components": 30}], ids=["whole", "in blocks"])
def test_the_folded_head_is_as_good_in_the_file_as_held_out(tiny, tmp_path, monkeypatch, tuning):
    monkeypatch.setattr(depth_weights, "_TUNING", replace(depth_weights._TUNING, **tuning))
    data, fresh = specks(tmp_path / "data", 60, 0), specks(tmp_path / "fresh", 50, 1)
    plain, deep = (
        zoo.train(data, tmp_path / str(n), backbone=tiny, depths=n, find_related=False) for n in (None, 2)
    )
    assert zoo.evaluate(plain, fresh).accuracy < 0.9
    assert min(deep.accuracy, zoo.evaluate(deep, fresh).accuracy) > 0.95
    assert deep.predict(fresh / "clean/0.png")[0].embedding.shape == (24,)
    assert zoo.export(deep, int8=True, data=fresh, max_loss=0.05).as_dict()["agreement"] > 0.95
    assert len(zoo.load(deep).parameter_groups()) == 1


def test_the_last_layer_alone_can_win():
    """Its earlier depths are noise."""
    torch.manual_seed(0)
    targets, values = torch.arange(60) % 2 * 2.0 - 1, torch.randn(60, 202)
    values[:, 0] += 5 * targets

    class Features:
        def of(self, _samples, quiet):
            return (values,)

    def solver(features, _rows):
        ((weight, bias),) = ridge_path(features[:30], targets[:30, None], torch.ones(30), [0.01])
        loss = float((features[30:] @ weight[0] + bias - targets[30:]).square().sum())
        return Solution(weight, bias, 0, None, None), loss

    solution, _, share = depth_weights.solve_at_depths(Features(), range(60), 2, [solver], 0)
    assert (share, float(solution.weight[:, 2:].abs().max())) == (0, 0)


@pytest.mark.parametrize("samples", [12, 90], ids=["dual", "primal"])
def test_ridge_agrees_with_scikit_learn(samples):
    torch.manual_seed(0)
    features, targets, weights = torch.randn(samples, 30) + 2, torch.randn(samples, 3), torch.rand(samples)
    weights[:2] = 0
    ((weight, bias),) = ridge_path(features, targets, weights, [0.1])
    peer = Ridge(0.1).fit(features.numpy(), targets.numpy(), (weights / weights.sum()).numpy())
    np.testing.assert_allclose(weight, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(bias, peer.intercept_, atol=1e-3)
