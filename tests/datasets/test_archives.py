import io
import os
import random
import shutil
import tarfile
import unicodedata
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from zoo.data.sources import archives
from zoo.data.sources.store import stored
from zoo.errors import ZooError
from zoo.options import Choice
from zoo.preparation.reading import read_dataset


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def write_tar(path, members):
    """A member is its bytes, or a link's type and target."""
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, bytes):
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
            else:
                info.type, info.linkname = data
                archive.addfile(info)
    return path


def write(path, members):
    return (write_zip if path.suffix == ".zip" else write_tar)(path, members)


def kept(cache_folder):
    return [path for path in (cache_folder / "datasets").iterdir() if path.is_dir()]


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar", "zstdtar"])
def test_an_archive_reads_as_its_folder(tree, load, labels, form):
    data = tree("train/a/1.jpg", "train/b/1.jpg", "train/b/notes.txt", "val/a/1.jpg", "__MACOSX/._a/1.jpg")
    archive = Path(shutil.make_archive("pets", form, ".", "data")).name
    dataset = load(archive)
    assert labels(dataset) == labels(load(data))
    assert Path(dataset.train[0].id) == Path(archive, "data/train/a/1.jpg")
    assert [Path(s.path) for s in dataset.skipped] == [Path(archive, "data/train/b/notes.txt")]


def test_the_top_folder_of_an_archive_is_a_wrapper(tmp_path, load):
    assert load(write_zip(tmp_path / "x.zip", {"NEU/a/1.jpg": b"", "NEU/b/1.jpg": b""})).classes == ["a", "b"]


def test_it_is_unpacked_once_and_again_when_changed(tmp_path, load):
    archive = write_zip(tmp_path / "x.zip", {"a\\1.jpg": b"old"})
    assert load(archive).train[0].source == load(archive).train[0].source
    write_zip(archive, {"a\\1.jpg": b"newer"})
    assert load(archive).train[0].source.read_bytes() == b"newer"


@pytest.mark.parametrize(
    ("name", "encoding", "options"),
    [
        ("éléphant", "cp850", {}),
        ("Größe", "cp850", {}),
        ("猫 狗", "utf-8", {}),
        (unicodedata.normalize("NFD", "été"), "utf-8", {}),
        ("猫", "gbk", {"encoding": "gbk"}),
    ],
)
def test_zip_names_with_no_stated_encoding(tmp_path, name, encoding, options):
    raw = name.encode(encoding)
    archive = write_zip(tmp_path / "x.zip", {"Q" * len(raw) + "/1.jpg": b""})
    archive.write_bytes(archive.read_bytes().replace(b"Q" * len(raw) + b"/", raw + b"/"))
    dataset = read_dataset(archive, Choice(name="archive", **options))
    assert dataset.classes == [unicodedata.normalize("NFC", name)]


@pytest.mark.parametrize("raw", ["кошка".encode("cp866"), "고양이".encode("cp949"), "ねこ".encode("cp932")])
def test_other_code_pages_are_asked_for(tmp_path, load, raw):
    archive = write_zip(tmp_path / "x.zip", {"Q" * len(raw) + "/1.jpg": b""})
    archive.write_bytes(archive.read_bytes().replace(b"Q" * len(raw) + b"/", raw + b"/"))
    with pytest.raises(ZooError, match=r"not in UTF-8.*archive:encoding="):
        load(archive)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_models_encoding_is_for_names_that_are_not_utf8(tmp_path, encoding):
    raw = "狗".encode(encoding)
    archive = write_zip(tmp_path / "x.zip", {"Q" * len(raw) + "/1.jpg": b""})
    archive.write_bytes(archive.read_bytes().replace(b"Q" * len(raw) + b"/", raw + b"/"))
    assert read_dataset(archive, like={"name": "archive", "encoding": "gbk"}).classes == ["狗"]


@pytest.mark.parametrize("name", ["x.zip", "x.tar"])
@pytest.mark.parametrize("member", ["../../../out.jpg", "a/..\\..\\..\\..\\out.jpg"])
def test_nothing_is_written_above_the_folder(tmp_path, load, cache_folder, name, member):
    with pytest.raises(ZooError, match="outside its folder"):
        load(write(tmp_path / name, {"a/1.jpg": b"", member: b""}))
    assert not list(cache_folder.rglob("*.jpg"))


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_links_and_absolute_names_stay_inside(tmp_path, load):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private.jpg").write_bytes(b"private")
    members = {
        "a/1.jpg": b"picture",
        "a/door": (tarfile.SYMTYPE, str(outside)),
        "a/door/2.jpg": b"picture",
        "b/hard.jpg": (tarfile.LNKTYPE, "a/1.jpg"),
        "b/soft.jpg": (tarfile.SYMTYPE, "../a/1.jpg"),
        "b/out.jpg": (tarfile.LNKTYPE, str(outside / "private.jpg")),
        f"{outside}/3.jpg": b"picture",
    }
    dataset = load(write_tar(tmp_path / "x.tar", members))
    assert [path.name for path in outside.iterdir()] == ["private.jpg"]
    assert [sample.source.read_bytes() for sample in dataset.train] == [b"picture"] * 5
    assert [Path(s.path).name for s in dataset.skipped] == ["door", "out.jpg"]


@pytest.mark.parametrize("name", ["x.zip", "x.tgz"])
@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_BYTES", "GB"), ("RATIO_FREE_BYTES", "200 times its size"), ("MAX_MEMBERS", "1 files")],
)
def test_limits(tmp_path, load, cache_folder, monkeypatch, name, limit, message):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(ZooError, match=f"{message}, which is the limit"):
        load(write(tmp_path / name, {"a/1.jpg": bytes(10**6), "a/2.jpg": b""}))
    assert not kept(cache_folder)


def test_a_stated_terabyte_is_refused_unread(tmp_path, load):
    info = tarfile.TarInfo("a/1.jpg")
    info.size = 10**12
    (tmp_path / "x.tar").write_bytes(info.tobuf() + bytes(2048))
    with pytest.raises(ZooError, match="more than 500 GB"):
        load(tmp_path / "x.tar")


@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tgz"])
@pytest.mark.parametrize("keep", [0, 700, 1536, 3072])
def test_a_cut_archive_is_never_used(tmp_path, load, cache_folder, name, keep):
    archive = write(tmp_path / name, {f"a/{i}.jpg": random.Random(i).randbytes(1024) for i in range(5)})
    archive.write_bytes(archive.read_bytes()[:keep])
    with pytest.raises(ZooError, match="damaged or cut short"):
        load(archive)
    assert not kept(cache_folder)


@pytest.mark.parametrize("name", ["x.zip", "x.tgz"])
def test_a_flipped_bit_is_noticed(tmp_path, load, name):
    archive = write(tmp_path / name, {"a/1.jpg": random.Random(0).randbytes(100_000)})
    data = bytearray(archive.read_bytes())
    data[50_000] ^= 1
    archive.write_bytes(data)
    with pytest.raises(ZooError, match="damaged"):
        load(archive)


def test_a_damaged_zstandard_member_is_named_as_damage(tmp_path, load):
    with zipfile.ZipFile(path := tmp_path / "x.zip", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("a/1.jpg", bytes(1000))
    path.write_bytes(path.read_bytes().replace(b"\x28\xb5\x2f\xfd", bytes(4)))  # the frame's magic number
    with pytest.raises(ZooError, match="damaged"):
        load(path)


def test_runs_share_one_filling_and_ignore_a_killed_run(cache_folder):
    (cache_folder / "datasets/.set.partial/stale").mkdir(parents=True)
    fillings = []

    def fill(folder):
        fillings.append(folder)
        for number in range(50):
            (folder / str(number)).touch()

    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(lambda _: len(list(stored("set", fill).iterdir())), range(4)))
    assert (counts, len(fillings)) == ([50] * 4, 1)
