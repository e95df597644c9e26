import itertools
import shutil
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from PIL import Image

import zoo
from zoo.resources import cpu_count
from zoo.runtime import sessions as runtime


@pytest.fixture(scope="module")
def predictor(trained):
    return zoo.Predictor(trained.path)


def test_paths_pictures_and_arrays_give_one_answer(predictor, trained):
    file = trained.data / "valid/green/1-0.png"
    answers = predictor.predict([str(file), file, Image.open(file), np.asarray(Image.open(file))], top=2)
    assert {(answer.label, round(answer.confidence, 5), len(answer.top)) for answer in answers} == {
        ("green", round(answers[0].confidence, 5), 2)
    }
    assert [len(predictor.predict(single)) for single in (str(file), Image.open(file), file.parent)] == [
        1,
        1,
        6,
    ]


def test_an_unreadable_input_raises_in_predict_and_keeps_its_place_in_stream(predictor, trained, tmp_path):
    good = trained.data / "valid/red/1-0.png"
    inputs = [good, tmp_path / "missing.jpg", good, tmp_path]
    kinds = [zoo.Prediction, zoo.Skipped] * 2
    assert all(isinstance(answer, kind) for answer, kind in zip(predictor.stream(inputs), kinds, strict=True))
    with pytest.raises(zoo.ZooError, match=r"missing\.jpg"):
        predictor.predict(inputs)


def test_stream_answers_before_its_inputs_end(predictor):
    endless = itertools.repeat(Image.new("RGB", (5, 5), (200, 60, 60)))
    assert next(predictor.stream(endless)).label == "red"


def rewrite(path, **properties):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.unlink(), "does not exist"),
        (rewrite, "not made by zoograft"),
        (lambda path: rewrite(path, zoo_format="99"), "Upgrade zoograft"),
        (lambda path: rewrite(path, zoo_format="1", labels="["), "metadata .* is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(trained, tmp_path, damage, message):
    damage(shutil.copyfile(trained.path, tmp_path / "model.onnx"))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.Predictor(tmp_path)


def test_cuda_that_is_missing_is_an_error_only_when_asked_for(trained, monkeypatch, capfd):
    monkeypatch.setattr(runtime, "has_gpu", lambda: False)
    runtime._check_cuda.cache_clear()
    assert zoo.Predictor(trained).provider == "CPUExecutionProvider"
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("ZOO_DEVICE", "cuda")
    with pytest.raises(zoo.ZooError, match="CUDA was asked for"):
        zoo.Predictor(trained)


def test_a_gpu_that_cannot_convolve_or_an_int8_file_is_left_to_the_cpu(trained, tmp_path, monkeypatch):
    int8, opened = zoo.export(trained, tmp_path, int8=True), []

    def session(model):
        opened.append(model)
        return runtime.open_session(model, "cpu")

    monkeypatch.setattr(runtime, "has_gpu", lambda: True)
    monkeypatch.setattr(runtime.onnxruntime, "get_available_providers", lambda: [runtime.CUDA])
    monkeypatch.setattr(runtime, "_check_cuda", runtime._check_cuda.__wrapped__)
    monkeypatch.setattr(runtime, "_cuda_session", session)
    zoo.Predictor(int8)
    assert opened == []
    zoo.Predictor(trained)
    assert opened[-1] == trained.path.absolute()
    monkeypatch.setattr(
        runtime, "_cuda_session", lambda _: Mock(run=Mock(side_effect=RuntimeError("no cuDNN")))
    )
    assert zoo.Predictor(trained).predict(trained.data / "valid/red")[0].label == "red"
    with pytest.raises(zoo.ZooError, match="no cuDNN"):
        zoo.Predictor(trained, "cuda")


def test_evaluate_takes_the_held_out_split_and_counts_what_it_cannot_score(trained, tmp_path):
    data = shutil.copytree(trained.data, tmp_path / "data")
    (data / "train/red/notes.txt").write_text("of another split")
    (data / "valid/red/broken.png").write_bytes(b"no")
    (data / "valid/red/1-0.png").rename(data / "valid/blue/red.png")
    found = zoo.evaluate(trained, data)
    assert (found.split, found.count, len(found.skipped)) == ("valid", 18, 1)
    assert found.confusion.tolist() == [[6, 0, 1], [0, 6, 0], [0, 0, 5]]
    assert zoo.evaluate(trained, data, split="train").count == 90


def test_evaluate_refuses_data_of_other_classes(trained, tmp_path, paint):
    with pytest.raises(zoo.UsageError, match="matched by name"):
        zoo.evaluate(trained, paint(tmp_path / "other", 1, {"ruby": (200, 0, 0), "navy": (0, 0, 200)}))


def test_a_long_stream_answers_like_single_calls_even_if_the_file_is_replaced(trained, tmp_path):
    pictures = list(np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8))
    kept, replaced = (zoo.Predictor(shutil.copyfile(trained.path, tmp_path / name)) for name in "ab")
    (tmp_path / "b").write_bytes(b"another model")
    expected = [kept.predict(picture)[0].embedding for picture in pictures]
    for predictor in (kept, replaced):
        answers = predictor.predict(pictures * (400 * cpu_count()))
        np.testing.assert_allclose([answer.embedding for answer in answers[-3:]], expected, atol=1e-5)
