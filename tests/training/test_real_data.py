"""The default backbone on real photographs."""

import shutil

import numpy as np
import onnxruntime
from PIL import Image

import zoo


def test_the_defaults_on_cats_and_dogs(real_data, tmp_path):
    for label in ("cat", "dog"):
        for number, file in enumerate(sorted((real_data / "cats_dogs" / label).iterdir())[:50]):
            folder = tmp_path / "data" / ("train" if number < 30 else "test") / label
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
    model = zoo.train(tmp_path / "data", tmp_path / "model")
    assert (model.measured_on, model.metrics["count"]) == ("test", 40)
    assert model.accuracy >= 0.95
    assert model.metrics["size"] >= 168
    assert model.metrics["flagged"] <= 0.1

    flowers = sorted((real_data / "flowers102/valid").glob("*/*.jpg"))[::102]
    answers = model.predict(flowers)
    assert sum(answer.unknown for answer in answers) >= 9
    session = onnxruntime.InferenceSession(model.path, providers=["CPUExecutionProvider"])
    for file, answer in zip(flowers[:3], answers, strict=False):
        (probabilities,) = session.run(["probabilities"], {"image": np.asarray(Image.open(file))[None]})
        np.testing.assert_allclose(probabilities[0], answer.probabilities, atol=0.02)
