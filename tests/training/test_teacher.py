"""Distillation. Pictures have stripes across or down, which `sharp` sees at once and `pupil` must learn."""

import json
import shutil
import tomllib
from collections import OrderedDict

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import zoo
from zoo.fit import teacher as teacher_module
from zoo.fit.methods import stepping
from zoo.registry import registry
from zoo.runtime.model_file import ModelFile


class Networks:
    @zoo.hookimpl
    def zoo_backbones(self):
        return [
            zoo.BackboneSpec("sharp", self.sharp, 16, "cc0", megabytes=100),
            zoo.BackboneSpec("pupil", self.pupil, 16, "cc0"),
        ]

    @staticmethod
    def backbone(layers, request):
        layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten()}
        module, shape = nn.Sequential(OrderedDict(layers)), request.input_shape or (3, 16, 16)
        return zoo.Backbone(module=module, input_shape=shape, mean=(0.5,) * 3, fine_tune_rate=0.05)

    def sharp(self, _options, request):
        edges = nn.Conv2d(3, 2, 3, bias=False)
        across = torch.tensor([1.0, 0, -1]).expand(3, 3, 3)
        edges.weight.data = torch.stack([across, across.mT])
        return self.backbone({"edges": edges, "act": nn.ReLU()}, request)

    def pupil(self, _options, request):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            layers = {
                "shrink": nn.AdaptiveAvgPool2d(16),
                "conv": nn.Conv2d(3, 8, 3),
                "norm": nn.BatchNorm2d(8),
            }
            weight = layers["conv"].weight.data
            weight.copy_(0.01 * (weight + weight.mT))  # which can't tell across from down
            return self.backbone(layers | {"act": nn.Hardswish(), "mix": nn.Conv2d(8, 8, 1)}, request)


@pytest.fixture(scope="module", autouse=True)
def networks():
    registry().register(Networks(), "zoo-teachers")


@pytest.fixture(autouse=True)
def early_layers(monkeypatch):
    monkeypatch.setattr("zoo.search.ladder._EARLY_LAYERS", "shrink")
    monkeypatch.setattr("zoo.search.ladder._STUDENT_SIDES", (20,))


def draw(folder, count, seed):
    random = np.random.default_rng(seed)
    for number in range(count):
        wave = 50 * np.sin(np.arange(16) * np.pi / 2 + random.uniform(0, 7))
        pixels = random.normal(random.uniform(90, 160, 3), 30, (16, 16, 3))
        pixels += wave[:, None, None] if number % 2 else wave[:, None]
        (own := folder / ("down", "across")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(own / f"{seed}-{number}.png")
    return folder


@pytest.fixture
def stripes(tmp_path):
    return draw(tmp_path / "stripes", 120, 0)


@pytest.fixture
def taught(monkeypatch):
    """The names of the pictures in each request for a teacher's features."""
    requests, features = [], stepping.teacher_features

    def noted(recipe, data, device, samples):
        requests.append({sample.source.name for sample in samples})
        return features(recipe, data, device, samples)

    monkeypatch.setattr(stepping, "teacher_features", noted)
    return requests


def train(data, output, **settings):
    return zoo.train(data, output, find_related=False, augment={}, **{"backbone": "pupil"} | settings)


def test_few_labels_and_many_unlabelled_pictures_teach_what_the_labels_cannot(tmp_path):
    data = draw(tmp_path / "data/train", 6, 0).parent
    draw(data / "test", 100, 1)
    settings = {"epochs": 6, "batch_norm": "update", "learning_rate": 0.02}
    alone = train(data, tmp_path / "alone", freeze="none", **settings)
    student = train(
        data, tmp_path / "student", teacher="sharp", unlabelled=draw(tmp_path / "more", 200, 2), **settings
    )
    assert alone.accuracy < 0.8 < 0.95 < student.accuracy
    assert "200 unlabelled pictures" in student.metrics["method"] and student.metrics["training_samples"] == 6
    assert zoo.evaluate(student, tmp_path / "more").seen


def test_a_model_teaches_and_the_saved_recipe_repeats_that(stripes, tmp_path, taught):
    teacher = zoo.train(stripes, tmp_path / "teacher", backbone="sharp")
    student = train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=10)
    assert student.accuracy > 0.9
    assert list(map(len, taught)) == [96, 120]  # the held-out fifth joins only once it has been scored
    assert tomllib.loads((student.folder / "recipe.toml").read_text())["teacher"] == "../teacher"
    again = zoo.train(output=tmp_path / "again", recipe=student.folder)
    assert again.path.read_bytes() == student.path.read_bytes()
    zoo.train(stripes, teacher.folder, backbone="sharp", size=24, force=True)
    with pytest.raises(zoo.UsageError, match="--force"):
        zoo.train(output=again.folder, recipe=student.folder)


def test_copies_of_labelled_pictures_are_not_learnt_as_unlabelled_ones(stripes, tmp_path, taught):
    more = draw(tmp_path / "more", 10, 2)
    for file in stripes.glob("*/*"):
        Image.open(file).save(more / f"copy-{file.stem}.bmp")
    (more / "broken.png").write_bytes(b"no")
    model = train(stripes, tmp_path / "model", teacher="sharp", unlabelled=more, epochs=1, holdout=0.25)
    assert {name[:2] for name in taught[0]} == {"0-", "2-"} and len(taught[0]) <= 100
    assert any("121 unlabelled pictures are left out" in text for text in model.metrics["notices"])


def test_a_student_is_never_measured_on_what_a_fine_tuned_teacher_has_learnt(stripes, tmp_path):
    settings = {"freeze": "none", "epochs": 1}
    teacher = train(stripes, tmp_path / "teacher", **settings)
    with pytest.raises(zoo.UsageError, match="none is left to measure"):
        train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=1)

    teacher = train(stripes, tmp_path / "teacher", holdout=0.1, seed=5, force=True, **settings)
    student = train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=1)
    scored = [{own.sample.id for own in zoo.evaluate(model, stripes).answers} for model in (teacher, student)]
    assert student.metrics["count"] == len(scored[1]) == 12 and scored[0] == scored[1]

    other = draw(tmp_path / "other/train", 40, 3).parent
    shutil.copytree(stripes, draw(other / "test", 20, 4), dirs_exist_ok=True)
    student = train(other, tmp_path / "second", teacher=teacher.folder, epochs=1)
    assert student.metrics["count"] == zoo.evaluate(student, other).count == 20 + 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teacher": "sharp", "freeze": "flatten"}, "Freeze less"),
        ({"teacher": "bare.onnx"}, "model folder"),
        ({"teacher": "modle/"}, "The teacher modle/ is not a model folder"),
        ({"teacher": "small-cnn", "epochs": 1}, "nothing to teach"),
        ({"unlabelled": "."}, "Add one"),
        ({"teacher": "sharp", "unlabelled": "nowhere"}, "not a folder with pictures"),
    ],
)
def test_what_can_not_be_taught_is_refused(stripes, tmp_path, settings, message):
    with pytest.raises(zoo.UsageError, match=message):
        train(stripes, tmp_path / "model", **settings)


def test_under_a_limit_the_search_takes_a_teacher_that_is_better(stripes, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", "sharp")
    for name in ("_SMALL_NETWORK", "_SMALLEST_NETWORK"):
        monkeypatch.setattr(f"zoo.search.ladder.{name}", "pupil")
    monkeypatch.setattr("zoo.search.ladder._DETAILED_TUNED", (32, 32))
    model = zoo.train(stripes, tmp_path / "model", max_mb=1, find_related=False)
    tried = [
        (own["backbone"], "teacher" in own["method"], own["chosen"]) for own in model.metrics["candidates"]
    ]
    assert tried[:2] == [("pupil", False, False), ("pupil", True, True)]
    assert json.loads((model.folder / "zoo.json").read_text())["defaults"]["teacher"] == "sharp"


def test_what_a_teachers_own_backbone_has_learnt_is_not_measured_on(stripes, tmp_path):
    base = train(stripes, tmp_path / "base", freeze="none", epochs=1)
    teacher = zoo.train(draw(tmp_path / "other", 20, 5), tmp_path / "teacher", backbone=base.folder)
    with pytest.raises(zoo.UsageError, match="none is left to measure"):
        train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=1)


def test_a_class_that_is_new_to_a_fine_tuned_teacher_is_still_learnt(stripes, tmp_path, paint, taught):
    teacher = train(stripes, tmp_path / "teacher", freeze="none", epochs=1)
    paint(stripes, 20, {"red": (200, 60, 60)}, seed=9)
    student = train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=1)
    assert (student.metrics["count"], sum(name.startswith("9-") for name in taught[-1])) == (4, 16)


@pytest.mark.parametrize("how", ["backbone", "network"])
def test_what_an_earlier_model_has_learnt_is_not_scored_as_new(stripes, tmp_path, how):
    tuned = train(stripes, tmp_path / "tuned", freeze="none", epochs=1)

    def continued(name):
        start = {"network": zoo.load(tuned.folder), "epochs": 1} if how == "network" else {how: tuned.folder}
        return zoo.train(stripes, tmp_path / name, **start)

    same = continued("same").metrics
    assert same["seen"] and "says nothing of new ones" in same["headline"]
    assert same["outlook"]["is_unseen"] is False
    draw(stripes, 10, 1)
    more = continued("more").metrics
    assert not more["seen"] and (more["count"] == 10 if how == "backbone" else 0 < more["count"] < 10)


def test_a_model_remembers_what_its_start_has_learnt(stripes, tmp_path):
    tuned = train(stripes, tmp_path / "tuned", freeze="none", epochs=1)
    draw(tmp_path / "others", 30, 1)
    model = zoo.train(tmp_path / "others", tmp_path / "model", network=zoo.load(tuned.folder), epochs=1)
    assert not model.metrics["seen"] and zoo.evaluate(model.folder, stripes).seen


def test_a_frozen_backbone_has_learnt_nothing(stripes, tmp_path):
    frozen = zoo.train(stripes, tmp_path / "frozen", backbone="sharp")
    again = zoo.train(stripes, tmp_path / "again", backbone=frozen.folder).metrics
    assert (again["seen"], again["count"]) == (False, 120)


def test_a_solved_head_that_knows_the_held_out_labels_is_solved_again(tmp_path, tiny):
    noise = np.random.default_rng(0)
    for number in range(24):
        (folder := tmp_path / "noise" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{number}.png")
    first = zoo.train(tmp_path / "noise", tmp_path / "first", backbone=tiny, l2=1e-6)
    assert zoo.evaluate(first.folder, tmp_path / "noise").accuracy == 1
    settings = {"epochs": 1, "learning_rate": 1e-9, "holdout": 0.5}
    second = zoo.train(tmp_path / "noise", tmp_path / "second", network=zoo.load(first.folder), **settings)
    assert not second.metrics["seen"] and second.accuracy < 0.8


@pytest.fixture
def lessons(monkeypatch):
    """The teacher's features of each picture, by its name, as they were last given."""
    given, features = {}, stepping.teacher_features

    def noted(recipe, data, device, samples):
        rows = features(recipe, data, device, samples)
        given.update(zip((sample.source.name for sample in samples), rows.numpy(), strict=True))
        return rows

    monkeypatch.setattr(stepping, "teacher_features", noted)
    return given


def assert_are_embeddings(lessons, teacher, folder):
    answers = zoo.predict(teacher, files := sorted(folder.glob("*/*")))
    np.testing.assert_allclose(
        [lessons[file.name] for file in files], [own.embedding for own in answers], atol=1e-4
    )


def test_a_teacher_keeps_its_own_normalisation(stripes, tmp_path, lessons):
    teacher = zoo.train(stripes, tmp_path / "teacher", backbone="sharp", preprocess="pad")
    settings = {"preprocess": ["pad", "bgr"], "precision": "float32", "epochs": 1}
    train(stripes, tmp_path / "student", teacher="sharp", **settings)
    assert_are_embeddings(lessons, teacher, stripes)


def test_a_frozen_model_teaches_from_the_features_of_its_training(stripes, tmp_path, lessons, monkeypatch):
    teacher = zoo.train(stripes, tmp_path / "teacher", backbone="sharp", precision="float32", device="cpu")
    loaded, load = [], ModelFile._load
    monkeypatch.setattr("zoo.exporting.shared_features._FEWEST", 10)
    monkeypatch.setattr(ModelFile, "_load", lambda self, item: loaded.append(item) or load(self, item))
    train(stripes, tmp_path / "student", teacher=teacher.folder, epochs=1, device="cpu")
    assert len(loaded) == 2  # one check before refitting, and one in it
    assert_are_embeddings(lessons, teacher, stripes)


@pytest.mark.parametrize("edited", ["picture", "teacher"])
def test_an_edit_during_the_run_leaves_no_wrong_lesson_in_the_cache(
    stripes, tmp_path, lessons, monkeypatch, edited
):
    teacher = zoo.train(stripes, tmp_path / "teacher", backbone="sharp")
    if edited == "teacher":
        other = zoo.train(stripes, tmp_path / "other", backbone="sharp", size=24)
        edits = {teacher.path: other.path.read_bytes()}
    else:
        others = sorted(draw(tmp_path / "other", 10, 7).glob("down/*"))
        edits = dict(
            zip(sorted(stripes.glob("across/*")), (own.read_bytes() for own in others), strict=False)
        )
    originals = {file: file.read_bytes() for file in edits}

    def write(contents):
        for file, content in contents.items():
            file.write_bytes(content)

    def opened_after_the_edit(*given):
        write(edits)
        return ModelFile(*given)

    with monkeypatch.context() as patch:
        patch.setattr(teacher_module, "ModelFile", opened_after_the_edit)
        train(stripes, tmp_path / "first", teacher=teacher.folder, epochs=1)
    write(originals)
    train(stripes, tmp_path / "second", teacher=teacher.folder, epochs=1)
    assert_are_embeddings(lessons, teacher, stripes)


def test_unlabelled_pictures_that_went_unused_are_no_part_of_the_recipe(stripes, tmp_path):
    more = draw(tmp_path / "more", 4, 2)
    model = zoo.train(stripes, tmp_path / "model", candidates=["pupil"], max_mb=1, unlabelled=more)
    assert any("no use of 4 unlabelled pictures" in text for text in model.metrics["notices"])
    assert (
        zoo.train(output=tmp_path / "again", recipe=model.folder).path.read_bytes() == model.path.read_bytes()
    )


def test_a_listed_candidates_teacher_takes_unlabelled_pictures(stripes, tmp_path):
    listed = [{"backbone": "pupil", "teacher": "sharp", "epochs": 1}]
    model = zoo.train(
        stripes, tmp_path / "model", candidates=listed, unlabelled=draw(tmp_path / "more", 4, 2)
    )
    assert "4 unlabelled pictures" in model.metrics["method"]


def test_a_teacher_reopens_the_backbone_that_a_search_chose(stripes, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", "sharp")
    monkeypatch.setattr("zoo.search.ladder._SMALL_NETWORK", "pupil")
    teacher = zoo.train(stripes, tmp_path / "teacher")
    student = zoo.train(output=tmp_path / "student", recipe=teacher.folder, teacher=teacher.folder, size=16)
    assert [own["backbone"] for own in student.metrics["candidates"]] == ["pupil"]


def test_a_setting_of_the_training_leaves_the_student_small(stripes, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.inputs.pictures.Pictures.default_backbone", "sharp")
    monkeypatch.setattr("zoo.search.ladder._SMALL_NETWORK", "pupil")
    monkeypatch.setattr("zoo.search.ladder._DETAILED_TUNED", (16, 16))
    model = zoo.train(stripes, tmp_path / "model", teacher="sharp", epochs=1, find_related=False)
    assert (model.metrics["backbone"], model.metrics["size"]) == ("pupil", 20)


def test_the_recipe_of_a_search_that_left_unlabelled_pictures_out_repeats_it(stripes, tmp_path):
    rows = [
        f"{file.relative_to(stripes)},{file.parent.name * bool(number % 10)}"
        for number, file in enumerate(sorted(stripes.glob("*/*")))
    ]
    (listing := stripes / "labels.csv").write_text("\n".join(["path,label", *rows]))
    listed = [{"backbone": "pupil", "teacher": "sharp", "epochs": 1}]
    model = zoo.train(listing, tmp_path / "model", candidates=listed)
    again = zoo.train(output=tmp_path / "again", recipe=model.folder)
    assert again.path.read_bytes() == model.path.read_bytes()
