"""Oxford Flowers-102 (Nilsback and Zisserman), in its official splits. The class names are Udacity's."""

from importlib.resources import files
from pathlib import Path

from zoo.data.remote.downloads import Download, downloaded
from zoo.data.samples import Dataset, Sample, Skipped
from zoo.data.sources.archives import is_archive
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError, ZooError
from zoo.options import Options
from zoo_plugins.datasets.folders.folder import read_known
from zoo_plugins.datasets.sources import holder_of, read_either

_HOME = "https://www.robots.ox.ac.uk/~vgg/data/flowers/102"
_LABELS, _SPLITS, _ARCHIVE = "imagelabels.mat", "setid.mat", "102flowers.tgz"
FILES = [
    Download(f"{_HOME}/{_LABELS}", "sha256:4903e94206bac23bf772aadf06451916df56b58fc483a62db32a97b82656651d"),
    Download(f"{_HOME}/{_SPLITS}", "sha256:46b8678f91fd95d3c8f4feab80d271a6c834a1dd896fe29fd3e6ad9ce5c8dccd"),
    Download(
        f"{_HOME}/{_ARCHIVE}", "sha256:2d01ecc807db462958cfe3d92f57a8c252b4abd240eb955770201e45f783b246"
    ),
]
_PICTURES = "image_0[0-8][0-9][0-9][0-9].jpg"


def accepts(path: Path) -> bool:
    if not path.is_dir():
        return path.name == _ARCHIVE
    home = holder_of(Folder.at(path), _SPLITS)
    return home is not None and (_pictures_in(home) is not None or is_archive(home.path / _ARCHIVE))


def read(_options: Options, path: Path | None) -> Dataset:
    path = path or downloaded("flowers102", FILES)
    return read_either(path, lambda root: read_layout(root, beside=path.parent))


def read_layout(root: Folder, beside: Path | None = None) -> Dataset:
    """The .mat files are in the folder or `beside` it. Failing that, those two alone are downloaded."""
    home = holder_of(root, _SPLITS, _ARCHIVE) or root
    pictures = _pictures_in(home)
    if pictures is None and is_archive(home.path / _ARCHIVE):
        return read_either(home.path / _ARCHIVE, lambda inner: read_layout(inner, beside=home.path))
    if pictures is None:
        return read_known(root)  # A copy that was sorted into class folders.
    labels = next((place for place in (home.path, beside) if place and (place / _SPLITS).is_file()), None)
    return _read_splits(pictures, labels or downloaded("flowers102-labels", FILES[:2]))


def _pictures_in(home: Folder) -> Folder | None:
    places = (home.child("jpg"), home.child("102flowers").child("jpg"), home)
    return next((place for place in places if any(place.path.glob(_PICTURES))), None)


def _read_splits(pictures: Folder, home: Path) -> Dataset:
    names = files(__package__).joinpath("flowers102.txt").read_text(encoding="utf-8").splitlines()
    (labels,) = _read_mat(home / _LABELS, ["labels"], len(names))
    present = set(pictures.contents.pictures)
    splits, skipped = [], []
    for numbers in _read_mat(home / _SPLITS, ["trnid", "valid", "tstid"], len(labels)):
        listed = {f"image_{number:05}.jpg": names[labels[number - 1] - 1] for number in sorted(numbers)}
        splits.append(
            [Sample(pictures.show(n), pictures.path / n, listed[n]) for n in listed if n in present]
        )
        skipped += [Skipped(pictures.show(name), "no such file") for name in listed if name not in present]
        present -= listed.keys()
    skipped += [Skipped(pictures.show(name), f"not listed in {_SPLITS}") for name in sorted(present)]
    train, valid, test = splits
    return Dataset(train, valid, test, skipped=skipped, labelled_by=_LABELS)


def _read_mat(path: Path, keys: list[str], largest: int) -> list[list[int]]:
    """Arrays of numbers that start at 1."""
    from scipy.io import loadmat

    if not path.is_file():
        raise UsageError(f"{path} is missing. It comes from {_HOME}/.")
    damaged = ZooError(f"{path} is damaged, or is not Flowers-102's. Fetch it again from {_HOME}/.")
    try:
        contents = loadmat(path)
        arrays = [contents[key].ravel().astype(int).tolist() for key in keys]
    except Exception as error:  # scipy raises many kinds for a damaged file.
        raise damaged from error
    if not all(1 <= number <= largest for array in arrays for number in array):
        raise damaged
    return arrays
