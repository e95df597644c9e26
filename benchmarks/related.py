"""Whether figures hold where the data has versions of its pictures, or clips, and what else is joined."""

import argparse
import random
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from PIL import Image
from versions import CHANGES, panned

import zoo
from zoo.data.audit.survey import survey_pictures
from zoo.text import span

scratch, numbers = tempfile.TemporaryDirectory(), count()
Multiply = Callable[[Image.Image, random.Random], list[Image.Image]]


def versions(image: Image.Image, chance: random.Random) -> list[Image.Image]:
    return [image, *(change(image, chance) for change in chance.sample(CHANGES, chance.choice([2, 3])))]


def written(files: Sequence[Path], labels: Sequence[str], multiply: Multiply) -> Path:
    """Class folders in which nothing but the content shows what belongs together."""
    folder, chance = Path(scratch.name, str(next(numbers))), random.Random(0)
    for file, label in zip(files, labels, strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for image in multiply(Image.open(file).convert("RGB"), chance):
            image.save(folder / label / f"{chance.getrandbits(64):x}.jpg", quality=90)
    return folder


def show(name: str, folder: Path, truth: Callable[[zoo.Model], float]) -> None:
    for find in (True, False):
        model = zoo.train(
            folder, Path(scratch.name, str(next(numbers))), backbone="dinov2-small", find_related=find
        )
        (low, high), expected = model.metrics["interval"], truth(model)
        verdict = "inside" if low <= expected <= high else "OUTSIDE"
        search = "" if find else ", with no search"
        print(
            f"{name}{search}: {model.accuracy:.1%} ({span((low, high))}); {expected:.1%} is {verdict}",
            flush=True,
        )


def figures(folder: Path, originals: int) -> None:
    files = sorted(folder.rglob("*.jp*g"))
    random.Random(0).shuffle(files)
    known, fresh = files[:originals], files[originals : originals + 300]
    arbitrary = ["ab"[number % 2] for number in range(originals)]
    show(f"{folder.name}, versions, arbitrary labels", written(known, arbitrary, versions), lambda _: 0.5)
    clips = written(known[:24], arbitrary[:24], lambda image, _: panned(image, 8))
    show(f"{folder.name}, clips, arbitrary labels", clips, lambda _: 0.5)

    def on_fresh(model: zoo.Model) -> float:
        answers = model.predict(fresh)
        return sum(a.label == file.parent.name for a, file in zip(answers, fresh, strict=True)) / len(fresh)

    show(
        f"{folder.name}, versions, true labels",
        written(known, [f.parent.name for f in known], versions),
        on_fresh,
    )


def joined(folder: Path) -> None:
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".jpg", ".png"))
    found = survey_pictures(zoo.Dataset([zoo.Sample(str(file), file, file.parent.name) for file in files]))
    sizes = Counter(map(len, found.related))
    print(
        f"{folder.name}: {sum(map(len, found.related))} of {len(files)} pictures are in sets, by size {dict(sizes)}"
    )
    if arguments.list:
        for members in found.related:
            print("   ", *(Path(sample.id).name for sample in members))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="holds flowers102, flower_photos, cats_dogs and field")
parser.add_argument("parts", type=Path, nargs="?", help="MVTec screw's good parts")
parser.add_argument("--list", action="store_true", help="name the pictures that were joined")
arguments = parser.parse_args()
warnings.simplefilter("ignore", zoo.ZooWarning)
for name in (
    "flowers102",
    "cats_dogs",
    "field/land",
    *filter(None, [arguments.parts and arguments.parts.absolute()]),
):
    joined(arguments.data / name)
for name in ("flower_photos", "field/land", "field/leaves"):
    figures(arguments.data / name, 60)
