"""Versions of one picture, and frames of one clip, stay together. Different parts under one camera don't."""

import random
from collections import Counter

import numpy as np
import pytest
from pictures import photograph
from PIL import Image, ImageDraw
from versions import CHANGES, mirrored, panned, tilted

import zoo
from zoo.data.audit import keypoints
from zoo.data.audit.survey import survey_pictures
from zoo.data.pictures.decode import read
from zoo.data.samples import Dataset, Sample


def photographs(count, seed=0):
    chance = np.random.default_rng(seed)
    return [photograph(chance) for _ in range(count)]


def groups(sets, labels="ab"):
    """For each list of pictures, the groups that its members were put in."""
    samples = [
        Sample(str(number), np.asarray(image), labels[number % len(labels)])
        for number, images in enumerate(sets)
        for image in images
    ]
    found = survey_pictures(Dataset(samples)).dataset.train
    return [{s.group for s in found if s.id == str(number)} for number in range(len(sets))]


def assert_each_is_one_group(found):
    assert [len(own) for own in found] == [1] * len(found)
    assert len(set().union(*found)) == len(found)


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_version_joins_its_original_and_no_other(change):
    chance = random.Random(0)
    assert_each_is_one_group(groups([[image, change(image, chance)] for image in photographs(10)]))


@pytest.mark.parametrize(("clips", "frames"), [(12, 8), (4, 30)])
def test_a_clip_is_one_group(clips, frames):
    assert_each_is_one_group(groups([panned(image, frames) for image in photographs(clips)]))


def test_a_clip_in_which_something_moves_is_one_group():
    def clip(scene, mover):
        frames = [scene.copy() for _ in range(6)]
        for step, frame in enumerate(frames):
            frame.paste(mover.crop((0, 0, 50, 60)), (20 + 30 * step, 60))
        return frames

    assert_each_is_one_group(groups(list(map(clip, photographs(8), photographs(8, seed=1)))))


def test_parts_under_one_camera_are_apart_and_their_versions_are_not():
    (bench,), parts = photographs(1), []
    for part in photographs(30, seed=1):
        parts.append(bench.copy())
        parts[-1].paste(part.crop((0, 0, 60, 50)), (90, 60))
    assert_each_is_one_group(groups([[part, mirrored(part, None)] for part in parts]))


def test_a_class_of_one_scene_is_measured_and_the_headline_says_so(tmp_path, tiny):
    for label, scene in zip("ab", photographs(2), strict=True):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(12):
            shot = scene.copy()
            ImageDraw.Draw(shot).line((20 + 15 * number, 30, 30 + 15 * number, 60), "white", 2)
            shot.save(tmp_path / f"data/{label}/{number}.png")
    metrics = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny).metrics
    assert (metrics["count"], metrics["one_scene"]) == (24, ["a", "b"])
    assert "show one scene" in metrics["headline"]


def test_roboflow_s_names_join_what_content_cannot(tmp_path):
    names = ["x_jpg.rf.1.jpg", "x_jpg.rf.2.jpg", "y_jpg.rf.3.jpg"]
    for shade, name in enumerate(names):
        Image.new("RGB", (40, 40), (80 * shade, 0, 0)).save(tmp_path / name)
    found = survey_pictures(Dataset([Sample(name, tmp_path / name, "a") for name in names]))
    assert [[sample.id for sample in members] for members in found.related] == [names[:2]]


def test_a_mirror_image_has_the_mirrored_keypoints():
    view = keypoints.grey_view(read(photographs(1)[0]))
    derived, found = keypoints.mirrored(keypoints.keypoints(view)), keypoints.keypoints(view[:, ::-1].copy())
    cosines = derived["descriptor"].astype(float) @ found["descriptor"].T / keypoints.UNIT**2
    assert np.median(cosines.max(1)) > 0.97


def test_arbitrary_labels_on_versions_give_chance_with_an_interval_as_wide_as_the_originals(tmp_path):
    chance = random.Random(0)
    for number, image in enumerate(photographs(40)):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        for version in (image, image.point(lambda v: v * 0.9), image.crop((4, 4, 236, 176))):
            version.save(folder / f"{chance.getrandbits(40):x}.jpg")
    low, high = zoo.train(tmp_path / "data", tmp_path / "model", backbone="identity", size=8).metrics[
        "interval"
    ]
    assert low < 0.5 < high
    assert high - low > 0.24  # that of 120 independent pictures is 0.18


def test_a_version_in_the_users_test_split_leaves_the_headline(tmp_path, tiny):
    images = photographs(18)
    for number, image in enumerate(images):
        (folder := tmp_path / "data" / ("train" if number < 12 else "test") / "ab"[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        image.save(folder / f"{number}.jpg")
    tilted(images[0], random.Random(0)).save(tmp_path / "data/test/a/other.jpg")
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny)
    assert (model.metrics["count"], len(model.metrics["audit"]["leaks"])) == (6, 1)
    assert zoo.evaluate(model, tmp_path / "data/test").count == 6


def test_real_versions_are_found_and_real_pictures_stay_apart(real_data):
    chance, files = random.Random(0), sorted((real_data / "cats_dogs").glob("*/*.jpg"))[::3]
    images = [Image.open(file).convert("RGB") for file in files]
    found = groups(
        [[image, *(change(image, chance) for change in chance.sample(CHANGES, 2))] for image in images]
    )
    assert sum(len(own) == 1 for own in found) >= 0.94 * len(files)
    assert max(Counter(group for own in found for group in own).values()) == 1


def test_crops_that_were_stretched_to_a_square_join_their_original():
    boxes = [None, (0, 0, 170, 180), (0, 50, 240, 180)]
    assert_each_is_one_group(
        groups([[image.resize((160, 160), box=box) for box in boxes] for image in photographs(12)])
    )


def test_clips_from_one_fixed_camera_are_each_a_group():
    (scene,), clips = photographs(1), []
    for number, animal in enumerate(photographs(8, seed=1)):
        clips.append([scene.copy() for _ in range(5)])
        for step, frame in enumerate(clips[-1]):
            frame.paste(animal.crop((0, 0, 80, 80)), (10 + 14 * number + 4 * step, 50))
    assert_each_is_one_group(groups(clips))


def test_evaluate_knows_new_versions_of_the_training_pictures(tmp_path, tiny):
    for number, image in enumerate(photographs(12)):
        for name, version in (("data", image), ("later", mirrored(image, None).resize((160, 120)))):
            (folder := tmp_path / name / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            if name == "later" or number < 10:
                version.save(folder / f"{number}.jpg")
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny)
    assert zoo.evaluate(model, tmp_path / "later").count == 2
