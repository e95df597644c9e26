import numpy as np
import pytest
import torch
from torch import nn

import zoo
from zoo.fit.steps.loop import Loop

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", ["auto", "float16", "float32"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"head": "mlp"},
        {"freeze": "act1"},
        {"freeze": "none", "preprocess": "standardise", "augment": {"shift": 0.1}},
    ],
)
def test_training_on_cuda(colours, tiny, tmp_path, settings, precision):
    model = zoo.train(
        colours, tmp_path / "model", backbone=tiny, device="cuda", precision=precision, **settings
    )
    assert model.accuracy == 1
    assert not model.metrics["device"].startswith("CPU")


def test_cuda_gives_the_cpus_answers(trained):
    on_gpu, on_cpu = (zoo.Predictor(trained, device) for device in ("cuda", "cpu"))
    assert on_gpu.provider == "CUDAExecutionProvider"
    batch = np.random.default_rng(0).integers(0, 256, (3, 50, 70, 3), np.uint8)
    np.testing.assert_allclose(
        on_gpu.run(batch)["probabilities"], on_cpu.run(batch)["probabilities"], atol=1e-3
    )


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.zeros(3, 1, 1))
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(48, 3))

    def forward(self, pictures):
        return self.layers(pictures - self.centre)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_bare_buffers_and_sgd_on_cuda(colours, tmp_path, precision):
    network = zoo.GraphBuilder(Centred(), input_shape=(3, 4, 4)).build()
    model = zoo.train(
        colours, tmp_path / "model", network=network, device="cuda", optimizer="sgd", precision=precision
    )
    assert model.accuracy == 1


def test_the_half_precision_file_on_cuda(trained, tmp_path):
    found = zoo.export(trained, tmp_path, half=True, device="cuda").as_dict()
    assert (found["provider"], found["agreement"]) == ("CUDAExecutionProvider", 1)


def test_muon_and_streamed_batches_on_cuda(colours, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.fit.steps.batches.memory_budget", lambda: 0)
    model = zoo.train(
        colours, tmp_path / "model", backbone="fast-cnn", optimizer="muon", epochs=10, device="cuda"
    )
    assert model.accuracy == 1


def test_a_run_on_cuda_resumes(colours, tmp_path, monkeypatch):
    numbers, train_epoch = [], Loop._train_epoch

    def stopped_once(self, train, number, *rest):
        numbers.append(number)
        if numbers == [1, 2]:
            raise KeyboardInterrupt
        return train_epoch(self, train, number, *rest)

    monkeypatch.setattr(Loop, "_train_epoch", stopped_once)
    settings = {"backbone": "small-cnn", "epochs": 6, "batch_size": 4, "device": "cuda"}
    with pytest.raises(KeyboardInterrupt):
        zoo.train(colours, tmp_path / "model", **settings)
    assert zoo.train(colours, tmp_path / "model", **settings).accuracy == 1
    assert numbers == [1, 2, 2, 3, 4, 5, 6]


def test_a_stream_of_many_batches_gives_the_cpus_answers(colours, tiny, tmp_path):
    model = zoo.train(colours, tmp_path / "model", backbone=tiny, preprocess="pad", size=64)
    pictures = (
        np.random.default_rng(0).integers(0, 256, (3000, 1, 1, 3), np.uint8).repeat(40, 1).repeat(64, 2)
    )
    on_gpu, on_cpu = (zoo.Predictor(model, device) for device in ("cuda", "cpu"))
    found, expected = ([answer.embedding for answer in each.predict(pictures)] for each in (on_gpu, on_cpu))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(on_gpu.run(pictures[:3])["embedding"], expected[:3], atol=1e-2)


def test_a_search_with_a_budget_on_cuda(paint, tiny, tmp_path):
    listed = [tiny, {"backbone": tiny, "depths": 2}, {"backbone": tiny, "freeze": "none"}]
    model = zoo.train(
        paint(tmp_path / "data", 40), tmp_path / "model", candidates=listed, budget="5m", device="cuda"
    )
    assert len(model.metrics["candidates"]) == 3
    assert model.accuracy > 0.95
