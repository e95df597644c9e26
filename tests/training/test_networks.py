"""What a run can start from, and what it refuses before it spends any time."""

import numpy as np
import pytest
import torch
from torch import nn

import zoo
from zoo.fit.extractors import TorchExtractor
from zoo.fit.steps.loop import Loop

RED_BLUE = {"red": (200, 60, 60), "blue": (60, 60, 200)}


def test_a_model_folder_is_a_backbone(trained, tmp_path, paint):
    model = zoo.train(paint(tmp_path / "data", 6, RED_BLUE), tmp_path / "model", backbone=trained.folder)
    assert (model.accuracy, model.metrics["trainable_parameters"]) == (1, 50)
    assert torch.equal(zoo.load(model).conv1.weight, zoo.load(trained).conv1.weight)
    assert zoo.train(output=tmp_path / "again", recipe=model.folder).classes == ["blue", "red"]


@pytest.mark.parametrize("outputs", [3, 1000])
def test_a_plain_module_is_a_network(colours, tmp_path, outputs):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, outputs))
    before = module[0].weight.clone()
    assert (
        zoo.train(colours, tmp_path / "model", network=module, size=8, epochs=15, learning_rate=0.02).accuracy
        == 1
    )
    assert torch.equal(before, module[0].weight)


def test_a_second_output_is_refused(colours, tmp_path):
    class Twins(nn.Module):
        def __init__(self):
            super().__init__()
            self.kind, self.size = nn.Linear(48, 3), nn.Linear(48, 1)

        def forward(self, pictures):
            return self.kind(pictures.flatten(1)), self.size(pictures.flatten(1))

    with pytest.raises(zoo.UsageError, match=r"2 outputs.*set_outputs"):
        zoo.train(colours, tmp_path / "model", network=Twins(), size=4)


class Unexportable(nn.Module):
    def forward(self, values):
        return torch.special.i0e(values).cummax(1).values.lgamma()


def test_a_layer_that_onnx_lacks_is_found_before_training(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(Loop, "run", lambda *_: pytest.fail("it trained first"))
    module = nn.Sequential(nn.Conv2d(3, 4, 3), Unexportable(), nn.Flatten(), nn.Linear(16, 3))
    with pytest.raises(zoo.ZooError, match="can't be exported"):
        zoo.train(colours, tmp_path / "model", network=module, size=4)
    monkeypatch.setattr("zoo.exporting.convert._LARGEST_FILE", 1000)
    with pytest.raises(zoo.ZooError, match="one ONNX file holds"):
        zoo.train(colours, tmp_path / "model", backbone="small-cnn")


@pytest.mark.parametrize(("balanced", "least", "most"), [(True, 0.45, 0.55), (False, 0, 0.2)])
def test_a_heads_own_loss_sees_balanced_classes(tmp_path, tiny, paint, balanced, least, most):
    seen = []

    class Head(nn.Linear):
        is_vertex = True

        def loss(self, logits, targets):
            seen.extend(targets.tolist())
            return nn.functional.multi_margin_loss(logits, targets)

    network = zoo.GraphBuilder(zoo.backbone(tiny)).replace_head(Head(24, 2)).build()
    data = paint(tmp_path / "data", {"red": 50, "blue": 7}, RED_BLUE)
    zoo.train(data, tmp_path / "model", network=network, epochs=2, balanced=balanced)
    assert least < seen.count(0) / len(seen) < most


def test_a_batch_size_leaves_the_head_solved(colours, tiny, tmp_path):
    assert (
        zoo.train(colours, tmp_path / "model", backbone=tiny, batch_size=4).measured_on == "cross-validation"
    )


def test_batches_halve_until_they_fit(colours, tiny, tmp_path, monkeypatch):
    def limited(function, batch_of):
        def call(*arguments, **named):
            if len(batch_of(arguments)) > 5:
                raise torch.OutOfMemoryError
            return function(*arguments, **named)

        return call

    run = TorchExtractor._run.func
    monkeypatch.setattr(
        TorchExtractor, "_run", property(lambda self: limited(run(self), lambda given: given[0]))
    )
    monkeypatch.setattr(Loop, "_forward", limited(Loop._forward, lambda given: given[1][0]))
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, precision="bfloat16", head="mlp", epochs=10)
    assert model.accuracy == 1
    assert any("halved, to 4" in note for note in model.metrics["notices"])


def test_a_network_from_scratch_calls_blanks_and_noise_unknown(tmp_path):
    model, chance = (
        zoo.train("shapes", tmp_path / "model", backbone="small-cnn", epochs=3),
        np.random.default_rng(0),
    )
    blanks = [np.full((64, 64, 3), colour, np.uint8) for colour in (0, 128, 255, (200, 30, 30))]
    noises = [chance.integers(0, 256, (side, side, 3), np.uint8) for side in (32, 64, 300)]
    for predictor in (model, zoo.Predictor(zoo.export(model, int8=True, max_loss=0.5))):
        assert [answer.unknown for answer in predictor.predict(blanks + noises)] == [True] * 7
    assert model.metrics["flagged"] < 0.15
