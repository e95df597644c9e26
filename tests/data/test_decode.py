import io
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageFile

import zoo
from zoo.data.pictures import decode as decoding
from zoo.data.pictures.bands import Decoding
from zoo.data.pictures.decode import Unreadable, decode, read

QUARTERS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
UPRIGHT = QUARTERS.repeat(32, 0).repeat(48, 1)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))


def error(image, expected):
    return np.abs(np.asarray(image, float) - expected).mean()


def png(path, size, depth, colour_type, rows, **chunks):
    header = struct.pack(">IIBBBBB", *size, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, body in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
            chunk = name.encode() + body
            file.write(struct.pack(">I", len(body)) + chunk + struct.pack(">I", zlib.crc32(chunk)))
    return path


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / "a", kind, exif=exif)
    image = decode(tmp_path / "a")
    assert error(image, UPRIGHT) < 8
    assert error(decode(image), UPRIGHT) < 8
    with Image.open(tmp_path / "a") as opened:
        assert error(decode(opened), UPRIGHT) < 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF", "PPM", "JPEG2000"])
def test_formats_are_known_by_content(tmp_path, kind):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.PNG", kind)
    assert error(decode(tmp_path / "a.PNG"), UPRIGHT) < 8
    Image.new("RGB", (1, 1), "white").save(tmp_path / "dot", kind)
    assert error(decode(tmp_path / "dot", at_least=(224, 224)), 255) < 3


def test_a_red_cmyk_jpeg_is_red(tmp_path):
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    assert error(decode(tmp_path / "a.jpg"), (255, 0, 0)) < 2


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_a_deep_ramp_is_a_ramp(tmp_path, name, white):
    Image.fromarray(np.linspace(0, white, 256).round().astype(np.uint16)[None]).save(tmp_path / name)
    assert error(decode(tmp_path / name, Decoding(deep=True, white=white)), np.arange(256)[:, None]) == 0


@pytest.mark.parametrize(("colour_type", "channels"), [(2, 3), (4, 2), (6, 4)])
def test_twelve_bit_colour_keeps_all_its_levels(tmp_path, colour_type, channels):
    row = np.linspace(0, 4095, 256).round().astype(">u2")[:, None].repeat(channels, 1)
    if channels != 3:
        row[:, -1] = 65535
    path = png(tmp_path / "a.png", (256, 1), 16, colour_type, [row.tobytes()])
    assert error(decode(path, Decoding(deep=True, white=4095)), np.arange(256)[:, None]) == 0
    assert read(path, audit=True).extent.high == 4095


def test_a_dark_deep_picture_stays_dark(tmp_path):
    Image.fromarray(np.full((4, 4), 200, np.uint16)).save(tmp_path / "a.png")
    assert error(decode(tmp_path / "a.png", Decoding(deep=True, white=4095)), 12) == 0


def test_fractions(tmp_path):
    Image.fromarray(np.array([[0, 0.2, 1, np.nan]], np.float32)).save(tmp_path / "a.tif")
    assert np.asarray(decode(tmp_path / "a.tif"))[0, :, 0].tolist() == [0, 51, 255, 0]


@pytest.mark.parametrize("hidden", [0, 90])
def test_what_is_transparent_is_white(tmp_path, hidden):
    files = [
        png(tmp_path / "rgba", (2, 1), 8, 6, [[hidden] * 3 + [0, 0, 0, 0, 255]]),
        png(tmp_path / "la", (2, 1), 8, 4, [[hidden, 0, 0, 255]]),
        png(tmp_path / "palette", (2, 1), 8, 3, [[0, 1]], PLTE=bytes([hidden] * 3 + [0] * 3), tRNS=b"\0"),
        png(tmp_path / "key", (2, 1), 8, 0, [[hidden + 1, 0]], tRNS=bytes([0, hidden + 1])),
        png(tmp_path / "4-bit", (2, 1), 4, 0, [[0x50]], tRNS=b"\0\5"),
        png(tmp_path / "16-bit", (2, 1), 16, 0, [[hidden, 1, 0, 0]], tRNS=bytes([hidden, 1])),
    ]
    for file in files:
        assert np.asarray(decode(file)).tolist() == [[[255] * 3, [0] * 3]], file.name


def test_profiles(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")
    for profile, expected in [(srgb, UPRIGHT), (swapped, UPRIGHT[..., [1, 0, 2]]), (b"damaged", UPRIGHT)]:
        Image.fromarray(UPRIGHT).save(tmp_path / "a.png", icc_profile=profile)
        assert error(decode(tmp_path / "a.png"), expected) < 0.5


def test_damaged_exif_does_not_lose_the_picture(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.jpg", exif=b"Exif\0\0rubbish rubbish")
    assert error(decode(tmp_path / "a.jpg", at_least=(96, 64)), UPRIGHT) < 8


def test_reduction_keeps_the_upright_size_asked_for(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.new("RGB", (1601, 400)).save(tmp_path / "a.jpg", exif=exif)
    picture = read(tmp_path / "a.jpg", at_least=(90, 300))
    assert (picture.size, picture.image.size, picture.box) == ((400, 1601), (100, 401), (0, 0, 100, 400.25))


def test_a_huge_picture_is_shrunk_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_HUGE", 1000)
    Image.fromarray(UPRIGHT).save(tmp_path / "a.png")
    assert error(decode(tmp_path / "a.png", at_least=(3, 2)), UPRIGHT[::8, ::8]) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF"])
def test_half_a_file_is_unreadable(tmp_path, kind):
    NOISE.save(path := tmp_path / "half", kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for at_least in (None, (1, 1)):
        with pytest.raises(Unreadable, match="half"):
            decode(path, at_least=at_least)


def test_half_a_jpeg_is_unreadable_whatever_the_host_told_pillow(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    NOISE.save(path := tmp_path / "a.jpg")
    assert decode(path).size == NOISE.size
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(Unreadable, match="cut off"):
        decode(path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a picture"),
        (b"\0\0\0\x18ftypheic" + bytes(30), "damaged"),
        (None, "no such file"),
    ],
)
def test_reasons(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(Unreadable) as raised:
        decode(tmp_path / "a.jpg")
    assert reason in raised.value.reason


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP"]),
    st.integers(0, 200),
    st.binary(min_size=1, max_size=2),
)
def test_damage_gives_a_picture_or_a_reason(tmp_path_factory, kind, at, rubbish):
    NOISE.save(buffer := io.BytesIO(), kind)
    buffer.seek(at)
    buffer.write(rubbish)
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(buffer.getvalue())
    try:
        assert decode(path).mode == "RGB"
    except Unreadable as unreadable:
        assert unreadable.reason


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP"])
def test_pillow_s_own_limit_is_neither_used_nor_changed(tmp_path, monkeypatch, kind):
    NOISE.save(tmp_path / "a", kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode(tmp_path / "a").size == NOISE.size
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_the_pixel_limit_under_a_cap_on_memory(tmp_path):
    Image.new("L", (16320, 12240), 200).save(tmp_path / "large.jpg")
    png(tmp_path / "too large.png", (40000, 40000), 8, 2, [bytes(100)])
    script = """
import resource, sys
from pathlib import Path
from zoo.data.pictures.decode import decode
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 150_000_000,) * 2)
picture = decode(Path("large.jpg"), at_least=(224, 224))
print(picture.getpixel((9, 9)), {"torch", "pillow_heif"} & set(sys.modules))
decode(Path("too large.png"))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert run.stdout.strip() == "(200, 200, 200) set()"
    assert "over the limit of 300 megapixels" in run.stderr


def test_arrays():
    grey = np.full((4, 5), 51, np.uint8)
    colour = np.dstack([grey] * 3)
    for array in [
        grey,
        grey[..., None],
        colour,
        colour[:, ::-1],
        colour / 255,
        colour * 1.0,
        colour.astype(int),
    ]:
        assert np.array_equal(decode(array), colour)
    for array in [np.zeros((3, 9, 9), np.uint8), np.zeros(3), np.zeros((0, 4, 3), np.uint8)]:
        with pytest.raises(Unreadable):
            decode(array)


def test_the_caller_s_picture_is_not_changed():
    image = Image.new("RGBA", (2, 2), (1, 2, 3, 0))
    image.info["note"] = "mine"
    decode(image).putpixel((0, 0), (9, 9, 9))
    assert (image.getpixel((0, 0)), image.info) == ((1, 2, 3, 0), {"note": "mine"})


def test_real_files(real_data):
    folder = real_data / "image_formats"
    pictures = {
        path.name: decode(path, Decoding(deep=None))
        for path in folder.glob("*/*")
        if "LICENSE" not in path.name
    }
    assert all(picture.mode == "RGB" for picture in pictures.values())
    alike = {f"Landscape_{number}.jpg": "Landscape_1.jpg" for number in range(9)}
    alike |= {name: "hopper.bmp" for name in pictures if name.startswith("hopper") and "gray" not in name}
    alike |= {name: name.replace("basi", "basn") for name in pictures if name.startswith("basi")}
    alike |= {"tbbn2c16.png": "tbbn3p08.png", "pil_sample_cmyk.jpg": "pil_sample_rgb.jpg"}
    for name, other in alike.items():
        assert error(pictures[name], np.asarray(pictures[other])) < 10, name
    assert pictures["arrow.heic"].size == (3024, 4032)
    assert (
        error(pictures["tiff_16bit_RGB.tiff"], np.asarray(Image.open(folder / "pillow/tiff_16bit_RGB.tiff")))
        < 1
    )


def test_heic_without_its_extra_is_an_error_and_never_a_skipped_file(colours, tiny, tmp_path, monkeypatch):
    data = shutil.copytree(colours, tmp_path / "data")
    Path(data, "red/phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(30))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(zoo.ZooError, match=r"zoograft\[heic\]"):
        zoo.check(data, backbone=tiny)
