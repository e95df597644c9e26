"""In these layouts a file is a photograph, unless a `*` marks it as a mask or a `_` in front as a blank one."""

import numpy as np
import pytest
from PIL import Image

from zoo.errors import UsageError

AB = ["a", "b"]


@pytest.fixture
def draw(tree):
    def make(files):
        random = np.random.default_rng(0)
        for file in files.split():
            pixels = random.integers(0, 256, (48, 48, 3), np.uint8)
            if file[0] in "*_":
                pixels = np.zeros((48, 48), np.uint8)
                pixels[9:30, 13:37] = 0 if file[0] == "_" else 255 if file.endswith("jpg") else 1
            name = file.lstrip("*_")
            Image.fromarray(pixels).save(tree(name) / name)
        return tree()

    return make


MASKS = {
    "beside images": ("images/a/1.jpg images/b/2.jpg *masks/2.png", {"train": AB}),
    "unpaired": ("images/a/1.jpg images/b/2.jpg *annotations/x.png", {"train": AB}),
    "as JPEG": ("a/1.jpg b/2.jpg *masks/2.jpg", {"train": AB}),
    "one product": (
        "x/train/a/1.png x/test/a/1.png x/test/b/1.png *x/ground_truth/b/1_mask.png",
        {"train": ["a"], "test": AB},
    ),
    "in classes": ("a/images/1.png _a/masks/1.png b/images/1.png *b/masks/1.png", {"train": AB}),
    "under classes": ("a/1.png _a/GT/1.png b/1.png *b/GT/1.png", {"train": AB}),
    "for each class": ("a/1.png _a_masks/1.png b/1.png *b_masks/1.png", {"train": AB}),
    "in splits": (
        "train/images/a/1.png train/images/b/2.png *train/labels/2.png val/images/a/3.png *val/labels/3.png",
        {"train": AB, "valid": ["a"]},
    ),
    "for each split": ("train/a/1.png *train_masks/a/1.png test/a/2.png", {"train": ["a"], "test": ["a"]}),
    "suffix": ("a/x.png _a/x_mask.png b/y.png *b/y_mask.png *b/y_mask_1.png", {"train": AB}),
    "prefix": ("a/img_1.jpg *a/seg_1.png b/img_1.jpg", {"train": AB}),
    "other suffix": ("a/x.jpg *a/x_m.png b/y.jpg *b/y_m.png", {"train": AB}),
    "other extension": ("a/x.jpg *a/x.png b/y.jpg", {"train": AB}),
}


@pytest.mark.parametrize(("files", "expected"), MASKS.values(), ids=MASKS)
def test_masks_are_left_out_and_counted(draw, load, labels, notices, files, expected):
    assert labels(load(draw(files))) == expected
    count = sum(file[0] in "*_" for file in files.split())
    assert len(notices) == 1
    assert notices[0].startswith(f"Left out as masks: {count} picture")


@pytest.mark.parametrize(
    "files",
    [
        "mask/1.jpg no_mask/1.jpg",
        "with_mask/1.png without_mask/1.png",
        "helmet/1.png masks/1.png",
        "bottles/1.png labels/1.png",
        "*mask/1.png no_mask/1.png",
        "*circle/1.png *mask/1.png",
        "a/1.png with_mask/1.png with_mask/mask_1.png",
        "a/1.png a/1_left.png b/1.png",
        "a/1.png _empty/1.png",
    ],
)
def test_real_classes_stay(draw, load, labels, notices, files):
    expected = [file.lstrip("*_").partition("/")[0] for file in files.split()]
    assert (labels(load(draw(files))), notices) == ({"train": expected}, [])


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        ("a/1.png b/2.png *outlines/2.png", [*AB, "outlines"]),
        ("a/1.png b/2.png *mask/2.png", [*AB, "mask"]),
        ("a/1.png b/2.png *labels/x.png", [*AB, "labels"]),
        ("a/1.png b/2.png b/2_mask.png", [*AB, "b"]),
    ],
)
def test_doubtful_masks_are_asked_about(draw, load, labels, files, kept):
    data = draw(files)
    with pytest.raises(UsageError, match=r"may be masks.*folder:masks=skip.*folder:masks=keep"):
        load(data)
    assert labels(load(data, "folder", masks="skip")) == {"train": AB}
    assert labels(load(data, "folder", masks="keep")) == {"train": kept}


def test_images_and_masks_alone_have_no_labels(draw, load):
    with pytest.raises(UsageError, match="has no labelled pictures"):
        load(draw("train/images/1.png *train/masks/1.png"))


def test_several_products_are_not_classes(draw, load):
    data = draw("a/train/ok/1.png a/test/bad/1.png *a/ground_truth/bad/1_mask.png b/train/ok/1.png")
    with pytest.raises(UsageError, match=r"give data.a itself"):
        load(data)


def test_a_list_does_not_make_samples_of_masks(draw, write, load):
    data = draw("images/1.png images/2.png *masks/1.png *masks/2.png")
    for lines in (["1.png,a", "2.png,b"], ["images/1.png,a", "images/2.png,b", "masks/2.png,b"]):
        for source in (write("labels.csv", *lines), data):
            assert [s.source for s in load(source).train] == [data / "images/1.png", data / "images/2.png"]
