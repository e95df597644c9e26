import shutil

import numpy as np
import pytest
from pictures import photograph
from PIL import Image, ImageDraw, ImageFilter

from zoo.data.audit.neighbours import near_neighbours
from zoo.data.audit.survey import survey_pictures
from zoo.data.samples import Dataset, Sample


def noisy(image, random, sigma):
    pixels = np.asarray(image, float)
    return Image.fromarray((pixels + random.normal(0, sigma, pixels.shape)).clip(0, 255).astype(np.uint8))


def page(random, _index):
    image = Image.new("L", (300, 400), 250)
    for line in range(24):
        ImageDraw.Draw(image).text((20, 20 + 15 * line), "".join(random.choice(list("abcdenopqu  "), 48)), 20)
    return image


def form(random, index):
    image = page(np.random.default_rng(0), 0) if index % 2 else Image.new("L", (300, 400), 250)
    ImageDraw.Draw(image).text((200, 4), f"No. {index:03}{random.integers(1000):03}", 20)
    return image


def part(random, _index, size=(200, 160)):
    """A fixed camera and a part that lies just as the last did."""
    image = Image.new("RGB", (200, 160), (60, 62, 66))
    ImageDraw.Draw(image).ellipse((40, 20, 160, 140), (170, 170, 175))
    return noisy(image.resize(size), random, 4)


def cropped_part(random, index):
    return part(random, index, (200 + index, 160 + index))


def scratched(_random, index):
    """No noise at all, and a rich background: only the scratch differs."""
    image = photograph(np.random.default_rng(0)).filter(ImageFilter.GaussianBlur(2))
    x, y = 20 + 25 * (index % 8), 20 + 25 * (index // 8)
    ImageDraw.Draw(image).line((x, y, x + 12, y + 5), "white")
    return image


def still_life(random, _index):
    """A fixed camera on a rich scene: only the noise differs."""
    return noisy(photograph(np.random.default_rng(0)), random, 2)


def x_ray(random, _index):
    image = Image.new("L", (200, 200), 20)
    draw = ImageDraw.Draw(image)
    draw.ellipse((30, 10, 170, 230), 120)
    for rib in range(7):
        top = 35 + 20 * rib + random.integers(-3, 4)
        draw.arc((40, top, 160, top + 50), 200, 340, 170, 6)
    side = int(random.integers(180, 220))
    return noisy(image.filter(ImageFilter.GaussianBlur(3)).resize((side, side)), random, 3)


def digit(_random, index):
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).line((12 + index % 6, 4, 12 + index // 6, 23), 255, 2)
    return image


def shape(_random, index):
    image = Image.new("RGB", (96, 96), "white")
    draw = ImageDraw.Draw(image)
    left = 30 + index // 4
    (draw.ellipse if index % 2 else draw.rectangle)(
        (left, 40, left + 9, 49), ["red", "green"][index // 2 % 2]
    )
    return image


def swatch(_random, index):
    return Image.new("RGB", (32, 32), (200 - 3 * index, 40, 40))


def speckle(random, index):
    return noisy(Image.new("RGB", (48 + index, 48), (200, 40, 40)), random, 8)


def copies_in(folder):
    found = survey_pictures(Dataset([Sample(path.stem, path, "any") for path in sorted(folder.iterdir())]))
    return sorted(sorted(sample.id for sample in same) for same in found.duplicates)


@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize("extension", ["png", "jpg"])
@pytest.mark.parametrize(
    "kind", [page, form, part, cropped_part, scratched, still_life, x_ray, digit, shape, swatch, speckle]
)
def test_plain_pictures_that_differ_are_not_copies(tmp_path, kind, extension, count):
    random = np.random.default_rng(1)
    for index in range(count):
        kind(random, index).save(tmp_path / f"{index}.{extension}", quality=85)
    found = survey_pictures(Dataset([Sample(path.stem, path, "any") for path in sorted(tmp_path.iterdir())]))
    assert found.duplicates == []
    if count == 30:  # enough to be known for one camera's, and so to be split into folds
        assert len({sample.group for sample in found.dataset.train}) >= 5


@pytest.mark.parametrize("kind", [page, x_ray])
def test_copies_are_found_among_plain_pictures(tmp_path, kind):
    random = np.random.default_rng(2)
    for index in range(24):
        image = kind(random, index)
        image.save(tmp_path / f"{index}.png")
        if index < 5:
            image.resize((image.width // 2, image.height // 2)).save(tmp_path / f"{index}c.jpg", quality=70)
    assert copies_in(tmp_path) == [[f"{index}", f"{index}c"] for index in range(5)]


def test_every_kind_of_copy_joins_one_set(tmp_path):
    random = np.random.default_rng(3)
    for index in range(20):
        photograph(random).save(tmp_path / f"{index}.jpg", quality=90)
    image = Image.open(tmp_path / "0.jpg")
    shutil.copy(tmp_path / "0.jpg", tmp_path / "exact.jpg")
    image.save(tmp_path / "lossless.png")
    image.save(tmp_path / "again.jpg", quality=90)
    image.save(tmp_path / "poor.jpg", quality=30)
    image.save(tmp_path / "web.webp")
    image.resize((120, 90)).save(tmp_path / "half.jpg", quality=70)
    image.resize((128, 128)).save(tmp_path / "square.png")
    image.resize((480, 360)).save(tmp_path / "double.jpg")
    names = ["0", "again", "double", "exact", "half", "lossless", "poor", "square", "web"]
    assert copies_in(tmp_path) == [names]


@pytest.mark.parametrize("orientation", [3, 6, 7, 8])
def test_a_copy_that_lost_its_orientation_tag_is_found(tmp_path, orientation):
    image = photograph(np.random.default_rng(4), (403, 301))
    exif = Image.Exif()
    exif[0x112] = orientation
    image.save(tmp_path / "phone.jpg", exif=exif)
    image.resize((201, 150)).save(tmp_path / "small.jpg")
    assert copies_in(tmp_path) == [["phone", "small"]]


def test_a_blurred_copy_does_not_join_two_different_pictures(tmp_path):
    image = photograph(np.random.default_rng(5), (480, 360))
    image.save(tmp_path / "good.png")
    image.resize((96, 72)).save(tmp_path / "small.jpg")
    ImageDraw.Draw(image).line((100, 100, 103, 100), "white")
    image.save(tmp_path / "scratched.png")
    assert [len(same) for same in copies_in(tmp_path)] == [2]


def test_arrays_match_files(tmp_path):
    random = np.random.default_rng(6)
    arrays = [np.asarray(photograph(random, (96, 64))) for _ in range(40)]
    Image.fromarray(arrays[7]).save(tmp_path / "7.jpg")
    samples = [Sample(str(index), array, "a") for index, array in enumerate([*arrays, arrays[3].copy()])]
    found = survey_pictures(Dataset(samples, [Sample("file", tmp_path / "7.jpg", "a")]))
    assert [[sample.id for sample in same] for same in found.duplicates] == [["3", "40"], ["7", "file"]]


def test_close_pairs_are_found_among_many():
    random = np.random.default_rng(7)
    thumbnails = random.integers(10, 240, (6000, 192), np.uint8)
    thumbnails[5000:] = thumbnails[:1000] + random.integers(0, 3, (1000, 192), np.uint8)
    expected = {index: [index + 5000] for index in range(1000)}
    assert near_neighbours(thumbnails) == expected | {copy: [index] for index, (copy,) in expected.items()}


def test_a_crowd_of_look_alikes_costs_no_comparisons():
    assert near_neighbours(np.random.default_rng(8).integers(100, 103, (3000, 192), np.uint8)) == {}


def test_real_copies(real_data, tmp_path):
    originals = sorted((real_data / "flowers102" / "train").rglob("*.jpg"))[:300]
    samples = [Sample(path.name, path, "any") for path in originals]
    for path in originals[::3]:
        with Image.open(path) as image:
            image.resize((image.width // 2, image.height // 2)).save(tmp_path / path.name, quality=70)
        samples.append(Sample(path.name, tmp_path / path.name, "any"))
    found = survey_pictures(Dataset(samples)).duplicates
    assert len(found) >= 98
    assert all(len({sample.id for sample in same}) == 1 for same in found)
