"""Pictures of more than 8 bits, three bands or one page, from the file to the report's snippet."""

import html
import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import zoo
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import Unreadable, decode
from zoo.data.pictures.levels import extent_of, fitted_range

LEVELS = np.random.default_rng(0).integers(0, 256, (40, 50, 6))
COLOUR = LEVELS[..., :3]


def write_set(folder, save, count=8):
    """Two classes that differ in their grey level. `save` is given a path without a suffix, and levels to 255."""
    chance = np.random.default_rng(0)
    for label, level in (("dark", 90), ("light", 160)):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            save(folder / label / str(number), (level + chance.normal(0, 25, (36, 40, 6))).clip(0, 255))
    return folder


def as_tiff(convert, **options):
    return lambda path, levels: tifffile.imwrite(path.with_suffix(".tif"), convert(levels), **options)


def as_png(convert):
    return lambda path, levels: path.with_suffix(".png").write_bytes(
        imagecodecs.png_encode(np.ascontiguousarray(convert(levels)))
    )


def transparent(path, levels):
    pixels = np.zeros((*levels.shape[:2], 4), np.uint8)
    pixels[..., 3] = levels[..., 0]
    Image.fromarray(pixels).save(path.with_suffix(".png"))


def with_profile(path, levels):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red : red + 4], profile[blue : blue + 4] = b"bXYZ", b"rXYZ"
    pixels = (levels[..., :3] * (1, 0.6, 0.2)).astype(np.uint8)
    Image.fromarray(pixels).save(path.with_suffix(".png"), icc_profile=bytes(profile))


def animation(path, levels):
    frames = [Image.new("L", (40, 36)), Image.fromarray(levels[..., 0].astype(np.uint8))]
    frames[0].save(path.with_suffix(".png"), save_all=True, append_images=frames[1:])


KINDS = {
    "thermal": (as_png(lambda x: (29315 + 2 * x[..., 0]).astype(np.uint16)), {}),
    "12-bit colour": (as_png(lambda x: (16 * x[..., :3]).astype(np.uint16)), {}),
    "kelvin": (as_tiff(lambda x: (293 + x[..., 0] / 51).astype(np.float32)), {}),
    "tiny": (as_tiff(lambda x: x[..., 0] / 64000), {}),
    "negative": (as_tiff(lambda x: (x[..., 0] * 4 - 1100).astype(np.int16), compression="lzw"), {}),
    "six bands": (
        as_tiff(lambda x: (x * 30).astype(np.uint16).transpose(2, 0, 1), planarconfig="separate"),
        {"bands": "6,2,4"},
    ),
    "a page": (
        as_tiff(lambda x: x.astype(np.float32).transpose(2, 0, 1)[:5] * [[[0]], [[0]], [[9]], [[0]], [[0]]]),
        {"page": 3},
    ),
    "no data": (
        as_tiff(
            lambda x: np.where(x[..., 1] % 9 < 1, 65535, x[..., 0] * 9).astype(np.uint16),
            extratags=[(42113, "s", 0, "65535")],
        ),
        {},
    ),
    "a frame": (animation, {"page": 2}),
    "transparent": (transparent, {}),
    "a profile": (with_profile, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_learnt_in_full_contrast_and_the_snippet_gives_the_same_answers(
    kind, tiny, tmp_path, monkeypatch
):
    save, settings = KINDS[kind]
    model = zoo.train(write_set(tmp_path / "data", save), tmp_path / "model", backbone=tiny, **settings)
    assert model.accuracy == 1
    assert zoo.evaluate(zoo.export(model, fixed_size=True), tmp_path / "data").accuracy == 1
    snippet = html.unescape(
        re.search(r'id="snippet">(.*?)</pre>', model.report.read_text("utf-8"), re.DOTALL)[1]
    )
    monkeypatch.chdir(model.folder)
    files = sorted(tmp_path.glob("data/*/0.*"))
    dark, light = (np.asarray(model.predictor.metadata.input.geometry.read(file)).mean() for file in files)
    assert abs(light - dark) > 35
    assert zoo.explain(model, files[0]).heat.any()
    for file in files:
        exec(snippet.replace('"picture.jpg"', repr(str(file))), names := {})
        assert (
            np.abs(
                names["batch"][0] - np.asarray(model.predictor.metadata.input.geometry.read(file), int)
            ).max()
            <= 1
        )
        assert names["probabilities"] == pytest.approx(model.predict(file)[0].probabilities, abs=0.01)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint16", {"planarconfig": "separate"}),
        ("uint16", {"compression": "lzw", "predictor": True, "tile": (16, 16)}),
        ("float32", {"byteorder": ">", "compression": "zlib"}),
        ("float64", {}),
        ("float16", {}),
        ("int32", {"bigtiff": True}),
    ],
)
@pytest.mark.parametrize("grey", [False, True])
def test_every_layout_of_tiff_gives_its_values(tmp_path, dtype, options, grey):
    values = (COLOUR[..., 0] if grey else COLOUR).astype(dtype) * 4
    planar = "planarconfig" in options
    options = {} if planar and grey else options
    stored = np.moveaxis(values, -1, 0) if planar and not grey else values
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack" if grey else "rgb", **options)
    shown = decode(tmp_path / "a.tif", Decoding(deep=True, white=1020))
    assert np.array_equal(shown, COLOUR[..., [0, 0, 0]] if grey else COLOUR)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (LEVELS[..., :4], {"photometric": "rgb"}),
        (LEVELS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (LEVELS, {"photometric": "minisblack"}),
    ],
)
def test_further_bands_are_the_users_to_pick(tmp_path, values, options):
    tifffile.imwrite(tmp_path / "a.tif", values.astype(np.uint8), **options)
    with pytest.raises(Unreadable, match=rf"{values.shape[2]} bands.*--bands"):
        decode(tmp_path / "a.tif")
    assert np.array_equal(decode(tmp_path / "a.tif", Decoding(bands=(4, 1, 2))), LEVELS[..., [3, 0, 1]])
    with pytest.raises(Unreadable, match="band 9 was asked for"):
        decode(tmp_path / "a.tif", Decoding(bands=(9,)))


def test_pages_can_be_bands_and_true_opacity_is_no_band(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(LEVELS, -1, 0).astype(np.uint8), photometric="minisblack"
    )
    assert np.array_equal(decode(tmp_path / "a.tif", Decoding(bands=(6, 1, 2))), LEVELS[..., [5, 0, 1]])
    Image.fromarray(np.uint8([[[9, 9, 9, 255], [9, 9, 9, 0]]])).save(tmp_path / "b.tif")
    assert np.asarray(decode(tmp_path / "b.tif"))[0, :, 0].tolist() == [9, 255]


@pytest.mark.parametrize(
    ("kind", "option"), [("six bands", "--bands"), ("a page", "--page"), ("a frame", "--page")]
)
def test_training_asks_which_to_use(kind, option, tiny, tmp_path):
    with pytest.raises(zoo.UsageError, match=option):
        zoo.train(write_set(tmp_path / "data", KINDS[kind][0], 2), tmp_path / "model", backbone=tiny)


def test_an_answer_for_an_animation_says_that_it_is_for_one_frame(trained, tmp_path):
    animation(tmp_path / "a", LEVELS)
    with pytest.warns(zoo.ZooWarning, match="the first"):
        trained.predict(tmp_path / "a.png")


@pytest.mark.parametrize(
    "values", [COLOUR / 255, COLOUR.astype(np.int16), COLOUR * 1.0, (COLOUR * 257).astype(np.uint16)]
)
def test_an_ordinary_picture_in_a_wider_type_is_itself(values):
    assert np.array_equal(decode(values), COLOUR)


@pytest.mark.parametrize(
    "values",
    [
        COLOUR / 255 * 1.9,
        COLOUR / 255 * 2.6,
        (COLOUR * 16).astype(np.uint16),
        (COLOUR * 8 - 1000).astype(np.int16),
        (COLOUR + 29315).astype(np.uint16),
    ],
)
def test_an_ordinary_model_refuses_other_units(values):
    with pytest.raises(Unreadable, match="the model takes 8-bit pictures"):
        decode(values)


def test_a_deep_model_has_one_range_for_every_type_and_refuses_other_units():
    decoding = Decoding(deep=True, black=1000, white=2020)
    for dtype in ("int16", "uint16", "int64", "float32"):
        assert np.array_equal(decode((1000 + COLOUR * 4).astype(dtype), decoding), COLOUR)
    for values in (COLOUR * 257, COLOUR / 255):
        with pytest.raises(Unreadable, match="units of the training pictures"):
            decode(values, decoding)


def test_stuck_pixels_and_fill_values_do_not_widen_the_range():
    values = 29315.0 + LEVELS[..., 0]
    values[0, 0], values[20:] = 65535, -9999
    assert fitted_range(np.array([extent_of(values)])) == pytest.approx((29315, 29570), abs=3)


def test_a_file_in_other_units_is_named_and_leaves_the_range_alone(tiny, tmp_path):
    data = write_set(tmp_path / "data", KINDS["kelvin"][0])
    tifffile.imwrite(data / "dark/centikelvin.tif", 29300 + LEVELS[..., 0].astype(np.float32))
    model = zoo.train(data, tmp_path / "model", backbone=tiny)
    assert [item["path"][-15:] for item in model.metrics["skipped"]] == ["centikelvin.tif"]
    assert model.predictor.metadata.input.geometry.white < 299


def test_a_fine_weave_is_not_learnt_from_the_reduced_decoders_moire(tiny, tmp_path, trained):
    chance, axes = np.random.default_rng(0), np.mgrid[:480, :640]
    for label, axis in zip(("warp", "weft"), axes, strict=True):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(3):
            wave = np.sin(2 * np.pi * axis / chance.uniform(8.3, 8.6) + number)
            Image.fromarray((128 + 60 * wave).astype(np.uint8)).save(
                tmp_path / f"data/{label}/{number}.jpg", quality=90
            )
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny, size=48)
    file = tmp_path / "data/weft/0.jpg"
    embedding = model.predictor.run(np.asarray(Image.open(file).convert("RGB"))[None])["embedding"]
    assert not model.predictor.metadata.input.geometry.draft
    assert model.predict(file)[0].embedding == pytest.approx(embedding[0], abs=2e-3)
    assert trained.predictor.metadata.input.geometry.draft


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_reduced_decode_is_cut_where_the_whole_picture_would_be(tmp_path, fit):
    Image.fromarray(COLOUR[:9, :12].astype(np.uint8)).resize((801, 601)).save(tmp_path / "a.jpg", quality=95)
    geometry = zoo.Geometry(48, 48, fit)
    reduced = geometry.decoded(tmp_path / "a.jpg")
    assert reduced.image.width == 101
    assert (
        np.abs(geometry.pixels(reduced) - geometry.apply(decode(tmp_path / "a.jpg")).astype(int)).mean() < 1.2
    )


def test_a_rare_class_far_from_the_others_is_inside_the_range(tiny, tmp_path):
    for label, level, count in (("normal", 295, 30), ("hot", 340, 3)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(count):
            values = level + np.random.default_rng(number).random((20, 20))
            tifffile.imwrite(tmp_path / f"data/{label}/{number}.tif", values)
    model = zoo.train(tmp_path / "data", tmp_path / "model", backbone=tiny)
    assert (model.accuracy, model.metrics["count"]) == (1, 33)
    assert model.predict(np.full((20, 20), 420.0))[0].label == "hot"


def test_a_fill_that_was_blended_into_the_picture_does_not_widen_the_range():
    turned = Image.fromarray((29315 + LEVELS[..., 0]).astype(np.float32)).rotate(
        20, Image.Resampling.BILINEAR
    )
    low, _, high = extent_of(np.asarray(turned.resize((77, 61), Image.Resampling.BILINEAR)))
    assert 29315 <= low < high <= 29570
