import numpy as np
import pytest

import zoo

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
    np.testing.assert_allclose(on_gpu.run(batch)[0], on_cpu.run(batch)[0], atol=1e-3)
