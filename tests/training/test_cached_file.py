"""Held-out pictures pass the backbone once, and the figures are still the file's own."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image

import zoo
from zoo import cache
from zoo.exporting.shared_features import _SharedFeatures
from zoo.fit.extractors import TorchExtractor
from zoo.fit.features import Features
from zoo.pipeline import cached_file
from zoo.runtime.model_file import ModelFile


@pytest.fixture(scope="module")
def greys(tmp_path_factory):
    """Two classes that hardly differ, so that many calls are close."""
    folder, random = tmp_path_factory.mktemp("greys"), np.random.default_rng(0)
    for split, count in (("train", 60), ("test", 200)):
        for number in range(count):
            (own := folder / split / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            pixels = random.normal(128 + number % 2, 12, (16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(own / f"{number}.png")
    return folder


def train(data, output, tiny, **settings):
    return zoo.train(data, output, backbone=tiny, device="cpu", find_related=False, **settings)


def through_the_file(model, data):
    with cache.disabled():
        return zoo.evaluate(model, data).as_dict()


def counts(figures):
    return figures["confusion"], figures["flagged"]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_second_run_computes_nothing_and_both_give_the_files_figures(
    greys, tiny, tmp_path, monkeypatch, precision
):
    first = train(greys, tmp_path / "first", tiny, precision=precision)
    assert counts(first.metrics) == counts(through_the_file(first, greys))

    computed, through_file, compute, load = [], [], Features._computed, ModelFile._load
    monkeypatch.setattr(Features, "_computed", lambda self, own: computed.extend(own) or compute(self, own))
    monkeypatch.setattr(ModelFile, "_load", lambda self, item: through_file.append(item) or load(self, item))
    monkeypatch.setattr("zoo.fit.extractors.convert", lambda *_: pytest.fail("The body was converted again"))
    second = train(greys, tmp_path / "second", tiny, precision=precision)
    assert (computed, len(through_file)) == ([], 4)
    assert counts(second.metrics) == counts(first.metrics)


@pytest.mark.parametrize("rechecks", [True, False])
def test_close_calls_are_made_in_float32(greys, tiny, tmp_path, monkeypatch, rechecks):
    extract, random = TorchExtractor.extract, torch.Generator().manual_seed(0)

    def coarse(self, batches):
        return (
            own + 0.1 * own.std(0) * torch.randn(own.shape, generator=random)
            for own in extract(self, batches)
        )

    monkeypatch.setattr(TorchExtractor, "extract", coarse)
    monkeypatch.setattr(cached_file, "_MARGIN", cached_file._MARGIN * rechecks)
    model = train(greys, tmp_path / "model", tiny, precision="bfloat16")
    assert (counts(model.metrics) == counts(through_the_file(model, greys))) == rechecks


def test_features_that_disagree_with_the_file_are_not_used(greys, tiny, tmp_path, monkeypatch):
    features = cached_file.CachedFile._features
    monkeypatch.setattr(
        cached_file.CachedFile, "_features", lambda *given: [own + 0.1 for own in features(*given)]
    )
    model = train(greys, tmp_path / "model", tiny)
    assert counts(model.metrics) == counts(through_the_file(model, greys))


@pytest.mark.parametrize("settings", [{"precision": "float32"}, {"precision": "bfloat16", "depths": 2}])
def test_evaluate_and_compare_share_the_features(greys, tiny, tmp_path, monkeypatch, settings):
    one, other = (train(greys, tmp_path / str(l2), tiny, l2=l2, **settings) for l2 in (1e-5, 1e-4))
    expected = [through_the_file(model, greys) for model in (one, other)]
    computed, compute = [], _SharedFeatures._features
    monkeypatch.setattr(_SharedFeatures, "_features", lambda *given: computed.append(1) or compute(*given))
    through_file, load = [], ModelFile._load
    monkeypatch.setattr(ModelFile, "_load", lambda self, item: through_file.append(item) or load(self, item))
    found = zoo.evaluate(one, greys).as_dict()
    assert counts(found) == counts(expected[0]) and len(through_file) == 1
    assert found["calibration_error"] == pytest.approx(expected[0]["calibration_error"], abs=1e-5)
    assert bool(computed) == (settings["precision"] == "bfloat16")
    computed.clear()
    ranking = zoo.compare([one, other], greys).as_dict()
    assert [each["score"]["value"] for each in ranking["models"]] == [own["accuracy"] for own in expected]
    assert not computed


def test_predict_shares_the_features_and_still_reports_each_bad_file(greys, tiny, tmp_path, monkeypatch):
    predictor = zoo.Predictor(train(greys, tmp_path / "model", tiny, precision="bfloat16"), "cpu")
    (bad := tmp_path / "bad.png").write_bytes(b"no picture")
    inputs = [greys / "train", bad, greys / "test", np.zeros((8, 8, 3), np.uint8)]

    def answers(given):
        return [(own.path, getattr(own, "label", None)) for own in predictor.stream(given)]

    expected = answers(iter(inputs))
    through_file, load = [], ModelFile._load
    monkeypatch.setattr(ModelFile, "_load", lambda self, item: through_file.append(item) or load(self, item))
    assert answers(inputs) == expected and (str(bad), None) in expected
    assert len(through_file) == 2 + len(expected) - 256
    computed, compute = [], _SharedFeatures._features
    monkeypatch.setattr(_SharedFeatures, "_features", lambda *given: computed.append(1) or compute(*given))
    assert answers(inputs) == expected and len(computed) == 1


def test_a_file_that_was_edited_gets_its_own_features(greys, tiny, tmp_path):
    model = train(greys, tmp_path / "model", tiny, precision="float32")
    edited = onnx.load(model.path)
    kernel = next(own for own in edited.graph.initializer if len(own.dims) == 4)
    kernel.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(kernel), kernel.name))
    onnx.save(edited, file := tmp_path / "edited.onnx")
    mixed = shutil.copytree(greys, tmp_path / "mixed")
    for name in ("a/0.png", "b/z.png"):  # the first and the last have no features from training
        Image.new("RGB", (16, 16), "red" if "a/" in name else "blue").save(mixed / "test" / name)
    for data in (greys, mixed):
        found = counts(zoo.evaluate(file, data).as_dict())
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ZOO_CACHE", str(tmp_path / "empty"))
            assert found == counts(through_the_file(file, data)) != counts(through_the_file(model, data))


def test_a_file_that_another_program_halved_gives_its_own_answers(greys, tiny, tmp_path):
    original = onnx.load(train(greys, tmp_path / "model", tiny, precision="float32").path)
    others = [node.name for node in original.graph.node if "body" not in node.name + node.output[0]]
    rewritten = convert_float_to_float16(original, keep_io_types=True, node_block_list=others)
    onnx.save(rewritten, file := tmp_path / "rewritten.onnx")
    assert counts(zoo.evaluate(file, greys).as_dict()) == counts(through_the_file(file, greys))


def test_a_predictor_outlives_a_change_of_folder(greys, tiny, tmp_path, monkeypatch):
    model = train(greys, tmp_path / "model", tiny)
    monkeypatch.chdir(tmp_path)
    predictor = zoo.Predictor("model", "cpu")
    monkeypatch.chdir(greys)
    expected = [own.label for own in zoo.predict(model, greys)]
    assert [own.label for own in predictor.predict(greys)] == expected and len(expected) == 260


def test_a_camera_is_not_read_far_ahead(trained):
    taken = []

    class Camera:
        def __iter__(self):
            for number in range(100_000):
                taken.append(number)
                yield np.zeros((16, 16, 3), np.uint8)

    def frames_before_an_answer(source):
        taken.clear()
        next(predictor.stream(source))
        return len(taken)

    (predictor := zoo.Predictor(trained, "cpu"))._batch_values = 0
    assert frames_before_an_answer(Camera()) == frames_before_an_answer(iter(Camera()))
