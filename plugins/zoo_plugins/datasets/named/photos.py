"""Public sets of photographs that come as class folders."""

from pathlib import Path

from zoo.data.remote.downloads import Download, downloaded
from zoo.data.samples import Dataset
from zoo.options import Options
from zoo_plugins.datasets.folders.folder import read_known
from zoo_plugins.datasets.sources import read_either

FLOWER_PHOTOS = [
    Download(
        "http://download.tensorflow.org/example_images/flower_photos.tgz",
        "sha256:4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
    )
]
CATS_DOGS = [
    Download(
        "https://download.microsoft.com/download/3/E/1/3E1C3F21-ECDB-4869-8368-6DEBA77B919F/"
        "kagglecatsanddogs_5340.zip",
        "sha256:b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9",
    )
]


def flower_photos(_options: Options, path: Path | None) -> Dataset:
    """The TensorFlow team's five flowers. The photographers are credited in its LICENSE.txt."""
    return read_either(path or downloaded("flower_photos", FLOWER_PHOTOS), read_known)


def cats_dogs(_options: Options, path: Path | None) -> Dataset:
    """Asirra, from Microsoft Research and Petfinder."""
    return read_either(path or downloaded("cats_dogs", CATS_DOGS), read_known)
