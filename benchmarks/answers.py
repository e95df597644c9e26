"""Accuracy, calibration, "unknown" and suspect labels, with default settings, on real photographs."""

import argparse
import csv
import random
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import zoo

Labelled = list[tuple[Path, str]]
scratch = tempfile.TemporaryDirectory()
numbers = count()


def pictures(folder: Path) -> Labelled:
    """In a fixed random order."""
    found = [(file.resolve(), file.parent.name) for file in sorted(folder.glob("*/*.jpg"))]
    return random.Random(0).sample(found, len(found))


def of_class(items: Labelled, *labels: str) -> Labelled:
    return [item for item in items if item[1] in labels]


def as_list(items: Iterable[tuple[Path, str]]) -> Path:
    path = Path(scratch.name, f"{next(numbers)}.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("path", "label"), *items])
    return path


def train(items: Labelled) -> zoo.Model:
    return zoo.train(as_list(items), Path(scratch.name, str(next(numbers))))


def flagged(model: zoo.Model, items: Labelled) -> str:
    return f"{np.mean([answer.unknown for answer in model.predict([file for file, _ in items])]):.1%} of {len(items)}"


def show(name: str, found: zoo.Evaluation) -> None:
    figures = f"accuracy {found.accuracy:.2%} of {found.count}, flagged {found.flagged:.1%}"
    strays = f", strays caught {found.strays_caught} of {len(found.strays)}" if found.strays else ""
    print(f"{name}: {figures}, calibration error {found.calibration_error:.1%}{strays}")


def flowers102(folder: Path) -> None:
    training, valid = pictures(folder / "train"), pictures(folder / "valid")
    model = train(training)
    found = zoo.evaluate(model, folder / "valid")
    show("Flowers-102", found)
    session = onnxruntime.InferenceSession(model.path, providers=["CPUExecutionProvider"])
    same = 0
    for answer in found.answers:
        image = np.asarray(Image.open(answer.sample.id).convert("RGB"))[None]
        same += session.run(["probabilities"], {"image": image})[0].argmax() == answer.predicted
    print(f"A plain script on full-size pictures gives the same label for {same} of {found.count}")
    half = random.Random(0).sample(model.classes, len(model.classes) // 2)
    show("Half of the species", zoo.evaluate(train(of_class(training, *half)), as_list(valid)))


def small_sets(flower_folder: Path, pet_folder: Path, species_folder: Path) -> None:
    flowers, pets = pictures(flower_folder), pictures(pet_folder)
    for name, own, others in (("flower_photos", flowers, pets), ("cats and dogs", pets, flowers)):
        model = train(own)
        print(f"{name}: cross-validated {model.accuracy:.2%}; the other set flagged {flagged(model, others)}")
    cats, dogs = (of_class(pets, label) for label in sorted({label for _, label in pets}))
    show("15 a class", zoo.evaluate(train(cats[:15] + dogs[:15]), as_list(cats[15:] + dogs[15:])))
    for common, rare in ((cats, dogs), (dogs, cats)):
        few = len(common) // 20
        show(f"20 to 1, the rare {rare[0][1]}", zoo.evaluate(train(common + rare[:few]), as_list(rare[few:])))
    species = pictures(species_folder / "train")
    tight = of_class(species, *sorted({label for _, label in species})[:20])
    model = train(tight + [(file, "pet") for file, _ in pets[:10]])
    print(f"Ten mixed pets as one class beside 20 species: other pets flagged {flagged(model, pets[10:210])}")


def full_flower_photos(folder: Path) -> None:
    flowers, chance = pictures(folder), random.Random(1)
    held = len(flowers) // 5
    show("Full flower_photos", zoo.evaluate(train(flowers[held:]), as_list(flowers[:held])))
    labels = sorted({label for _, label in flowers})
    changed = {
        file: chance.choice([other for other in labels if other != label])
        for file, label in chance.sample(flowers, len(flowers) // 20)
    }
    audit = zoo.check(as_list((file, changed.get(file, label)) for file, label in flowers)).as_dict()
    found = sum(Path(suspect["path"]) in changed for suspect in audit["suspect_labels"])
    print(f"Of {len(changed)} changed labels, {found} are among the {len(audit['suspect_labels'])} suspects")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="holds flowers102, flower_photos and cats_dogs")
parser.add_argument("full", type=Path, nargs="?", help="all of flower_photos")
arguments = parser.parse_args()
small_sets(*(arguments.data / name for name in ("flower_photos", "cats_dogs", "flowers102")))
flowers102(arguments.data / "flowers102")
if arguments.full:
    full_flower_photos(arguments.full)
