"""Accuracy, calibration, "unknown" and suspect labels, with default settings, on real photographs."""

import argparse
import csv
import random
import tempfile
import warnings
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


def as_list(items: Iterable[tuple[object, ...]]) -> Path:
    path = Path(scratch.name, f"{next(numbers)}.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = list(items)
        csv.writer(file).writerows([("path", "label", "split")[: len(rows[0])], *rows])
    return path


def train(items: Labelled, **settings: object) -> zoo.Model:
    return zoo.train(as_list(items), Path(scratch.name, str(next(numbers))), **settings)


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


def tiny_classes(pet_folder: Path) -> None:
    """The cats' recall is on the 50 that each draw leaves out."""
    pets = pictures(pet_folder)
    cats, dogs = (of_class(pets, label) for label in sorted({label for _, label in pets}))
    for settings in ({}, {"backbone": "resnet18", "size": 64}):
        for few in (1, 2, 3, 5):
            recalls = []
            for draw in range(20):
                many, rare = (random.Random(draw).sample(own, len(own)) for own in (cats, dogs))
                found = zoo.evaluate(
                    train(many[:150] + rare[:few], **settings), as_list(many[150:] + rare[-20:])
                )
                recalls.append([figures.recall for figures in found.per_class.values()])
            (least, _), (_, mean) = np.min(recalls, 0), np.mean(recalls, 0)
            print(
                f"150 cats and {few} dogs, {settings}: cats at least {least:.0%}, dogs {mean:.0%} on average"
            )


def few_labels(data: Path) -> None:
    for name in ("flower_photos", "field/land/train", "field/leaves/train", "field/groceries/train"):
        items, counts = pictures(data / name), []
        labels = sorted({label for _, label in items})
        for draw in range(10):
            chance = random.Random(draw)
            each = min(len(of_class(items, labels[0])), 60 // min(len(labels), 6))
            chosen = chance.sample(labels, 60 // each)
            some = [item for label in chosen for item in chance.sample(of_class(items, label), each)]
            counts.append(len(zoo.check(as_list(some)).as_dict()["suspect_labels"]))
        print(
            f"Suspects among 60 right labels of {name}: {np.mean(counts):.1f} on average, {max(counts)} at most"
        )


def planted_in_splits(folder: Path) -> None:
    items, rows, planted = pictures(folder), [], set()
    labels = sorted({label for _, label in items})
    for split, own in (("train", items[:150]), ("valid", items[150:200]), ("test", items[200:])):
        for number, (file, label) in enumerate(own):
            rows.append((file, labels[labels.index(label) - (number < 2)], split))
        planted |= {(file.name, split) for file, _ in own[:2]}
    suspects = train(rows).metrics["audit"]["suspect_labels"]
    names = {Path(suspect["path"]).name for suspect in suspects}
    found = sorted(split for name, split in planted if name in names)
    print(f"Of two wrong labels in each split, found: {found}, among {len(suspects)} suspects")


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
parser.add_argument("data", type=Path, help="holds flowers102, flower_photos, cats_dogs and field")
parser.add_argument("full", type=Path, nargs="?", help="all of flower_photos")
parser.add_argument("--tiny", action="store_true", help="also 160 runs with a tiny class")
arguments = parser.parse_args()
warnings.simplefilter("ignore", zoo.ZooWarning)
small_sets(*(arguments.data / name for name in ("flower_photos", "cats_dogs", "flowers102")))
flowers102(arguments.data / "flowers102")
few_labels(arguments.data)
planted_in_splits(arguments.data / "flower_photos")
if arguments.tiny:
    tiny_classes(arguments.data / "cats_dogs")
if arguments.full:
    full_flower_photos(arguments.full)
