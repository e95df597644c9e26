"""Copies or links pictures into a folder for each answer. Nothing is ever moved or replaced."""

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from zoo.data.feedback.contents import sha256_of, size_of
from zoo.data.feedback.sorted_folders import (
    LABEL_FILE,
    NOTE_HEADER,
    SURE_FILE,
    TAG_SEPARATOR,
    UNKNOWN,
    UNSURE,
    label_of,
    new_note_name,
    note_line,
)
from zoo.data.samples import Skipped
from zoo.data.sources.names import STRAY, class_name, meaning, split_of
from zoo.data.sources.walking import is_junk, picture_files
from zoo.errors import UsageError, ZooError
from zoo.model_folder.contents import ModelFolder
from zoo.tasks.anomaly.interpreter import AnomalyPrediction
from zoo.tasks.classification.interpreter import ClassPrediction
from zoo.tasks.evaluation import Prediction
from zoo.tasks.multilabel.interpreter import TagPrediction
from zoo.text import counted

_TASKS = ("classification", "multilabel", "anomaly")
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|^[.]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_LONGEST_NAME = 100
"""In bytes. File systems allow 255, and Windows about as many characters for a whole path."""


def folder_name(label: str) -> str:
    """A name that every system allows, and that the folder reader takes for a class."""
    name = _FORBIDDEN.sub("_", label.encode()[:_LONGEST_NAME].decode(errors="ignore")) or "_"
    is_special = (
        _DEVICE.fullmatch(name) or is_junk(name) or split_of(name) or name in (STRAY, UNSURE, UNKNOWN)
    )
    return f"class {name.replace(' ', '_')}" if is_special else name


class Sorter:
    def __init__(self, root: Path, task: str, *, link: bool, min_confidence: float) -> None:
        if task not in _TASKS:
            raise UsageError(
                "This model's answers are no classes or tags, so they name no folder. Use --csv."
            )
        if not 0 <= min_confidence <= 1:
            raise UsageError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
        if root.exists() and (not root.is_dir() or ModelFolder(root).manifest.is_file()):
            raise UsageError(
                f"{root} is {'a model' if root.is_dir() else 'a file'}. Sort into another folder."
            )
        self.root, self._link, self._min_confidence = root, link, min_confidence
        self._note, self._folders = new_note_name(), dict[tuple[bool, str], Path]()
        self._numbers = defaultdict[Path, Iterator[int]](lambda: count(1))
        self._earlier = defaultdict[int, list[Path]](list)
        for file in picture_files(root) if root.is_dir() else ():
            self._earlier[size_of(file)].append(file)
        self._hashed = defaultdict[str, list[Path]](list)
        self._placed, self._already = Counter[str](), 0

    def files_of(self, inputs: Iterable[object]) -> list[object]:
        """The inputs, with folders opened beforehand if the sorted pictures would turn up in them."""
        files: list[object] = []
        for given in inputs:
            if not isinstance(given, str | os.PathLike):
                raise UsageError("Only files can be sorted into folders. Give paths.")
            if not self.root.resolve().is_relative_to(folder := Path(given).resolve()):
                files.append(given)
            elif folder == self.root.resolve():
                raise UsageError(
                    f"{given} can't be sorted into itself. Name another folder, which may lie in it."
                )
            else:
                inside = Path(given, self.root.resolve().relative_to(folder))
                files += [file for file in picture_files(Path(given)) if not file.is_relative_to(inside)]
        return files

    def place(self, answer: Prediction | Skipped) -> None:
        if isinstance(answer, Skipped):
            return
        source, (is_apart, label) = Path(answer.path), self._destination(answer)
        sha256, size = sha256_of(source), size_of(source)
        if self._is_sorted(source, sha256, size, label if is_apart else None):
            self._already += 1
            return
        try:
            folder = self._folder(is_apart, label)
            target = self._free_name(folder / source.name)
            # The note comes first, so that a run that is cut short leaves no picture unmarked.
            line = note_line(sha256, size, target.name)
            with (folder / self._note).open("a", encoding="utf-8") as note:
                note.write(NOTE_HEADER * (note.tell() == 0) + line)
            if not is_apart:
                with (self.root / SURE_FILE).open("a", encoding="utf-8") as sure:
                    sure.write(line)
            if self._link:
                target.symlink_to(source.resolve())
            else:
                _copy(source, target)
        except OSError as error:
            raise ZooError(f"Can't put {source} into {self.root}: {error.strerror or error}.") from error
        self._placed[label if is_apart else ""] += 1

    def summary(self) -> str:
        apart = ", ".join(
            f"{self._placed[name]:,} in {name}" for name in (UNSURE, UNKNOWN) if self._placed[name]
        )
        text = f"{'Linked' if self._link else 'Copied'} {counted(self._placed.total(), 'picture')} into {self.root}"
        text += f" ({apart})." if apart else "."
        text += f" {counted(self._already, 'was', 'were')} there already." * bool(self._already)
        if self._placed[""]:
            text += f" When you have checked a folder, delete {self._note} from it."
        return text

    def _destination(self, answer: Prediction) -> tuple[bool, str]:
        """Whether a picture is set apart, and its label or else the name of its folder."""
        if isinstance(answer, AnomalyPrediction):
            return False, "anomalous" if answer.anomalous else "normal"
        assert isinstance(answer, ClassPrediction | TagPrediction)
        if answer.unknown:
            return True, UNKNOWN
        if isinstance(answer, ClassPrediction):
            label, confidence = answer.label, answer.confidence
        else:
            label = TAG_SEPARATOR.join(sorted(answer.labels)) or "none"
            confidence = min(
                own if tag in answer.labels else 1 - own for tag, own in answer.probabilities.items()
            )
        return (True, UNSURE) if confidence < self._min_confidence else (False, label)

    def _is_sorted(self, source: Path, sha256: str, size: int, apart: str | None) -> bool:
        """Whether an earlier run put a picture into a folder, from which a person may have moved it to another."""
        for file in self._earlier_of_size(size).get(sha256, ()):
            folder, *below = file.relative_to(self.root).parts
            if folder in (UNSURE, UNKNOWN):
                is_placed = apart is not None
            else:
                is_placed = (
                    bool(below) and file.parent.resolve() / file.name != source.parent.resolve() / source.name
                )
            if is_placed:
                return True
        return False

    def _earlier_of_size(self, size: int) -> dict[str, list[Path]]:
        """Earlier pictures by their hashes. Each is read only once a picture of its size turns up."""
        for file in self._earlier.pop(size, ()):
            self._hashed[sha256_of(file)].append(file)
        return self._hashed

    def _folder(self, is_apart: bool, label: str) -> Path:
        if (is_apart, label) not in self._folders:
            self.root.mkdir(parents=True, exist_ok=True)
            folder = self.root / label if is_apart else self._class_folder(label)
            folder.mkdir(exist_ok=True)
            if (is_apart or class_name(folder.name) != label) and not (folder / LABEL_FILE).exists():
                (folder / LABEL_FILE).write_text(json.dumps({folder.name: None if is_apart else label}))
            self._folders[is_apart, label] = folder
        return self._folders[is_apart, label]

    def _class_folder(self, label: str) -> Path:
        """Names that are spelt alike get a number, since some file systems take `a` and `A` for one."""
        there = list(self.root.iterdir())
        if same := [path for path in there if path.is_dir() and label_of(path) == label]:
            return min(same)
        name, taken = folder_name(label), {meaning(path.name) for path in there}
        names = (f"{name} ({number})" if number > 1 else name for number in count(1))
        return self.root / next(own for own in names if meaning(own) not in taken)

    def _free_name(self, wanted: Path) -> Path:
        if is_junk(wanted.name):  # a hidden file would never be read again
            wanted = wanted.with_name(f"_{wanted.name}")
        names = (wanted.with_stem(f"{wanted.stem}-{n}") if n > 1 else wanted for n in self._numbers[wanted])
        return next(name for name in names if not os.path.lexists(name))


def _copy(source: Path, target: Path) -> None:
    target.touch(exist_ok=False)  # which fails if another program has just taken the name
    try:
        shutil.copy2(source, target)
    except BaseException:
        target.unlink()
        raise
