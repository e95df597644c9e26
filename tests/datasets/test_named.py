import hashlib
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pooch.core
import pytest
from scipy.io import savemat

from zoo.data.remote.downloads import RETRIES, Download
from zoo.errors import UsageError, ZooError
from zoo.progress import shown
from zoo_plugins.datasets.named import cifar10, flowers102, photos
from zoo_plugins.datasets.named.shapes import write_shapes

FLOWERS = {"train": ["blackberry lily"], "valid": ["pink primrose"], "test": ["passion flower"]}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Serves offered files on the loopback, after any queued faults. The real addresses are removed."""
    files, faults, asked = {}, [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            data, fault = files[self.path], faults.pop() if faults else None
            self.send_response(503 if fault == "busy" else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({"cut": data[:9], "corrupt": data[::-1]}.get(fault, data))

        def log_message(self, *_args):
            pass

    def offer(path):
        name = f"/{Path(path).name}"
        files[name] = Path(path).read_bytes()
        return Download(
            f"http://127.0.0.1:{http.server_port}{name}", f"sha256:{hashlib.sha256(files[name]).hexdigest()}"
        )

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda _seconds: None))
    for module, name in [
        (flowers102, "FILES"),
        (cifar10, "FILES"),
        (photos, "FLOWER_PHOTOS"),
        (photos, "CATS_DOGS"),
    ]:
        monkeypatch.setattr(module, name, [])
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield SimpleNamespace(offer=offer, faults=faults, asked=asked)
        http.shutdown()


@pytest.fixture
def pets(tree, server):
    data = tree("PetImages/Cat/0.jpg", "PetImages/Dog/0.jpg", "PetImages/Dog/Thumbs.db", "readme[1].txt")
    photos.CATS_DOGS.append(server.offer(shutil.make_archive("pets", "zip", data)))


@pytest.fixture
def flowers(tree):
    data = tree(*(f"jpg/image_0000{number}.jpg" for number in (1, 2, 3)))
    Path(shutil.make_archive("102flowers", "gztar", data)).rename(data / "102flowers.tgz")
    savemat(data / "imagelabels.mat", {"labels": [77, 1, 102]})
    savemat(data / "setid.mat", {"trnid": [3], "valid": [2], "tstid": [1]})
    return data


@pytest.fixture
def cifar(tree):
    data = tree("cifar-10-batches-bin/") / "cifar-10-batches-bin"
    planes = np.zeros((3, 32, 32), np.uint8)
    planes[:, 1, 2] = [10, 20, 30]
    for label, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        (data / f"{name}.bin").write_bytes(bytes([label]) + planes.tobytes())
    return data


def test_a_download_is_retried_and_then_kept(pets, server, load, capsys, monkeypatch):
    server.faults += ["cut", "corrupt", "busy"]
    monkeypatch.setenv("FORCE_COLOR", "1")
    with shown():
        assert load("cats_dogs").classes == load("cats_dogs").classes == ["Cat", "Dog"]
    assert len(server.asked) == 4
    assert "Downloading" in capsys.readouterr().err


@pytest.mark.parametrize(("fault", "message"), [("cut", "cut off"), ("corrupt", "checksum"), ("busy", "503")])
def test_a_failed_download_is_reported_and_never_used(
    pets, server, load, cache_folder, capfd, fault, message
):
    server.faults += [fault] * (RETRIES + 1)
    with pytest.raises(ZooError, match=f"4 tries: .*{message}"):
        load("cats_dogs")
    assert not [path for path in (cache_folder / "datasets").iterdir() if path.is_dir()]
    assert capfd.readouterr() == ("", "")
    assert load("cats_dogs").classes == ["Cat", "Dog"]


def test_flower_photos(tree, server, load):
    archive = shutil.make_archive("f", "gztar", tree("f/daisy/1.jpg", "f/roses/1.jpg", "f/LICENSE.txt"))
    assert (
        load(archive, "flower_photos").classes == load("data", "flower_photos").classes == ["daisy", "roses"]
    )
    photos.FLOWER_PHOTOS.append(server.offer(archive))
    assert load("flower_photos").classes == ["daisy", "roses"]


def test_flowers102_in_every_form(flowers, server, load, labels):
    assert labels(load(flowers)) == FLOWERS
    assert labels(load(shutil.make_archive("all", "zip", ".", "data"))) == FLOWERS
    shutil.rmtree(flowers / "jpg")
    assert labels(load(flowers)) == labels(load(flowers / "102flowers.tgz")) == FLOWERS
    names = ["imagelabels.mat", "setid.mat", "102flowers.tgz"]
    flowers102.FILES += [server.offer(flowers / name) for name in names]
    assert labels(load((flowers / "102flowers.tgz").rename("102flowers.tgz"))) == FLOWERS
    assert server.asked == ["/imagelabels.mat", "/setid.mat"]
    assert labels(load("flowers102")) == FLOWERS


def test_flowers102_with_a_missing_picture_or_damaged_labels(flowers, load):
    (flowers / "jpg/image_00001.jpg").unlink()
    assert [Path(s.path).name for s in load(flowers).skipped] == ["image_00001.jpg"]
    (flowers / "imagelabels.mat").write_bytes(b"<html>")
    with pytest.raises(ZooError, match=r"imagelabels\.mat is damaged"):
        load(flowers)


def test_the_real_flowers102_labels_agree_with_the_class_folders(real_data, tree, load):
    known = load(real_data / "flowers102", "flowers102")
    data = tree(*(f"jpg/{sample.source.name}" for sample in [*known.train, *known.valid]))
    shutil.copytree(real_data / "flowers102_mat", data, dirs_exist_ok=True, copy_function=shutil.copyfile)
    dataset = load(data)
    for ours, theirs in [(dataset.train, known.train), (dataset.valid, known.valid)]:
        assert {s.source.name: s.label for s in ours} == {s.source.name: s.label for s in theirs}


def test_cifar10_in_every_form(cifar, server, load, labels):
    archive = shutil.make_archive("cifar-10-binary", "gztar", cifar.parent)
    cifar10.FILES.append(server.offer(archive))
    for data in (cifar, cifar.parent, archive, "cifar10"):
        dataset = load(data)
        assert labels(dataset) == {
            "train": ["airplane", "automobile", "bird", "cat", "deer"],
            "test": ["dog"],
        }
        assert dataset.test[0].source[1, 2].tolist() == [10, 20, 30]


def test_cifar10_cut_short(cifar, load):
    (cifar / "test_batch.bin").write_bytes(bytes(4000))
    with pytest.raises(ZooError, match=r"test_batch\.bin is damaged"):
        load(cifar)


def test_cifar10_as_pickles_is_refused(tree, load):
    with pytest.raises(UsageError, match="pickles"):
        load(tree("data_batch_1", "test_batch"))


def test_points_follow_their_formula(load):
    dataset = load("points")
    assert (len(dataset.train), len(dataset.test)) == (20_000, 10_000)
    for scale, label in enumerate(dataset.classes, 1):
        cloud = np.array([sample.source for sample in dataset.test if sample.label == label])
        assert (cloud.mean(), cloud.std()) == pytest.approx((3 * scale, scale), rel=0.03)

    def first(**options):
        dataset = load("points", "points", test=5, **options)
        return dataset.train[0].source.tolist(), dataset.test[0].source.tolist()

    assert first(train=5)[1] == first(train=9)[1] != first(train=5, seed=1)[1]
    assert len(set(map(tuple, first(train=5)))) == 2


def test_shapes_are_seeded_and_all_different(tmp_path, load):
    dataset = load("shapes")
    assert (len(dataset.classes), len(dataset.train), len(dataset.test)) == (5, 120, 40)
    pictures = {sample.source.read_bytes() for sample in [*dataset.train, *dataset.test]}
    assert len(pictures) == 160
    assert {path.read_bytes() for path in write_shapes(tmp_path, train=1, test=1).rglob("*.png")} < pictures


def test_listing_the_datasets_imports_nothing_heavy():
    code = "import sys, zoo_plugins.datasets as d; d.zoo_datasets(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "numpy", "scipy", "PIL", "pooch"} & set(loaded.split())
