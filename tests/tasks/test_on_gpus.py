"""Every task, on each kind of GPU that the machine has."""

import pytest
import torch
from PIL import Image

import zoo

NEEDS_MPS = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="there is no MPS device")


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), pytest.param("mps", marks=NEEDS_MPS)])
def device(request):
    return request.param


@pytest.mark.parametrize("steps", [{}, {"freeze": "none", "epochs": 8}])
@pytest.mark.parametrize("label", ["colour", "labels", "level", ["labels", "level"]])
def test_a_task_learns_and_its_file_gives_the_cpus_score(lamps, tiny, tmp_path, device, label, steps):
    model = zoo.train(lamps, tmp_path / "model", backbone=tiny, label=label, device=device, **steps)
    assert not model.metrics["device"].startswith("CPU")
    assert model.score < 30 if label == "level" else model.score > 0.75
    assert zoo.evaluate(model.folder, lamps, device="cpu").score.value == pytest.approx(model.score, rel=1e-3)


def test_anomalies(colours, tiny, tmp_path, device):
    model = zoo.train(
        colours / "red", tmp_path / "model", task="anomaly", backbone=tiny, size=32, device=device
    )
    assert model.predict(Image.new("RGB", (32, 32), "blue"))[0].anomalous
    assert sum(answer.anomalous for answer in model.predict(colours / "red")) <= 2
