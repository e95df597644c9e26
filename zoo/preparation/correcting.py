"""Lays a recipe's corrections over its data. No file is changed."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from zoo.data.feedback.contents import box_of, hashes_among, sha256_of, size_of
from zoo.data.feedback.corrections import Correction, read_corrections
from zoo.data.feedback.provenance import PICKED, REVIEWED, is_unchecked, labelled_by, rechecked
from zoo.data.samples import Dataset, Sample, Target
from zoo.data.sources.labels import SPELLINGS, respelt
from zoo.data.sources.names import class_name, meaning
from zoo.data.sources.tasks import Tasks, tasks_of
from zoo.errors import UsageError
from zoo.progress import notice, status
from zoo.recipe.settings import Recipe
from zoo.text import counted, some

_DEEPEST = 6
"""A moved picture is sought by at most so many of the last parts of its path."""
_MOST_SUBFOLDERS = 200
_OUTCOMES = ("added", "changed", "confirmed", "left out", "for other data")


def corrected(dataset: Dataset, recipe: Recipe, task: Tasks, *, training: bool) -> Dataset:
    """For `training`, the pictures that had no label join `train`, wherever they lie.

    Otherwise the corrections are those of a finished model, and apply only to pictures that the data labels.
    """
    corrections = read_corrections(recipe.corrections if training else correction_files(recipe))
    if not corrections:
        if training and recipe.corrections:
            notice(f"There are no corrections in {some(recipe.corrections)}.")
        return dataset
    work = _Correcting(dataset, corrections, task)
    result = dataset.with_splits(lambda split: filter(None, map(work.applied, split)))
    if training:
        result = work.with_added(result, recipe)
        if not (work.tally or work.outdated):
            raise UsageError(
                f"None of the pictures in {some(recipe.corrections)} can be found, starting with {work.missing[0]}. "
                f"Put them back, or beside {recipe.source} or the corrections."
            )
        status(f"Corrections: {work.summary()}.")
    elif work.tally["changed"] or work.tally["left out"]:
        notice(f"The corrections that training used apply here too: {work.summary()}.")
    work.give_notice()
    if dataset.reader.get(SPELLINGS) != "keep":
        result = respelt(result, dataset.classes)
    if training and task != "anomaly" and (new := sorted(set(result.classes).difference(dataset.classes))):
        status(f"New in the corrections: {some(list(map(repr, new)))}.")
    return result


def correction_files(recipe: Recipe) -> list[str]:
    """Those of a finished model, which may have been passed on without them."""
    paths = [path for path in recipe.corrections if Path(path).expanduser().is_file()]
    if lost := [path for path in recipe.corrections if path not in paths]:
        notice(f"The model was trained with {some(lost)}, which is no longer there, and so does not apply.")
    return paths


def pictures_of(corrections: Mapping[str, Correction], recipe: Recipe) -> list[Sample]:
    """The pictures that the corrections add, with their labels, as far as they can be found."""
    kept = {key: own for key, own in corrections.items() if not (own.leave_out or own.relabels)}
    found = _located(kept, recipe)
    return [Sample(str(path), path, None).with_targets(kept[key].targets) for key, path in found.items()]


def _located(corrections: Mapping[str, Correction], recipe: Recipe) -> dict[str, Path]:
    """Where each picture now lies, by its SHA-256. One that is gone, or whose bytes have changed, is not there."""
    homes, found = _homes(recipe), {}
    move = (homes[0], 0)  # pictures tend to move together, so the last one's move is tried first
    for key, correction in corrections.items():
        parts = PurePosixPath(correction.path.replace("\\", "/")).parts[1:]
        moves = [(home, depth) for depth in range(min(len(parts), _DEEPEST), 0, -1) for home in homes]
        if _is_picture_of(correction, Path(correction.path)):
            found[key] = Path(correction.path)
            continue
        for home, depth in (move, *moves):
            if _is_picture_of(correction, path := home.joinpath(*parts[-depth:])):
                found[key], move = path, (home, depth)
                break
    return found


def _is_picture_of(correction: Correction, path: Path) -> bool:
    return size_of(path) == correction.bytes and path.is_file() and sha256_of(path) == correction.sha256


def _homes(recipe: Recipe) -> list[Path]:
    """The working folder, those that hold the data and the corrections, and the folders in these."""
    given = [Path(path).expanduser().absolute() for path in (*recipe.sources, *recipe.corrections)]
    homes = list(dict.fromkeys([Path.cwd(), *(path.parent for path in given)]))
    return [*homes, *(folder for home in homes for folder in islice(_subfolders(home), _MOST_SUBFOLDERS))]


def _subfolders(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from sorted(Path(entry) for entry in entries if entry.is_dir())


def _crops_by_box(dataset: Dataset, corrections: Mapping[str, Correction]) -> dict[Sample, str]:
    """The keys of the crops' corrections. Another PNG encoder gives a crop other bytes, so its box must name it."""
    keys = {box: key for key, own in corrections.items() if (box := box_of(own.path))}
    boxes = {sample: box_of(str(sample.source)) for sample in dataset.samples if sample.cut_from}
    return {sample: keys[box] for sample, box in boxes.items() if box in keys}


class _Correcting:
    """Applies corrections, and keeps count of what became of each."""

    def __init__(self, dataset: Dataset, corrections: Mapping[str, Correction], task: Tasks) -> None:
        self._corrections, self._task = corrections, "classification" if task == "anomaly" else task
        sizes = {correction.bytes for correction in corrections.values()}
        hashes = hashes_among([*dataset.samples, *dataset.unlabelled], sizes)
        self._hashes = _crops_by_box(dataset, corrections)
        self._hashes |= {sample: key for sample, key in hashes.items() if key in corrections}
        self._columns = next((list(sample.targets) for sample in dataset.samples if sample.targets), [])
        self._done: set[str] = set()
        self.tally = Counter[str]()
        self.outdated: list[str] = []
        self.missing: list[str] = []

    def applied(self, sample: Sample) -> Sample | None:
        """A labelled sample as it should be. None if it is to be left out."""
        if (correction := self._corrections.get(self._hashes.get(sample, ""))) is None:
            return sample
        self._done.add(correction.sha256)
        if correction.leave_out:
            self.tally["left out"] += 1
            return None
        new = self._labelled(sample, correction)
        old, wanted = (meaning(each.label or "") for each in (sample, new))
        if old != wanted and not is_unchecked(sample) and old not in ("", *map(meaning, correction.was)):
            self.outdated.append(sample.id)
            return sample
        self.tally["confirmed" if old == wanted else "changed"] += 1
        return new

    def with_added(self, dataset: Dataset, recipe: Recipe) -> Dataset:
        rest = {key: own for key, own in self._corrections.items() if key not in self._done}
        found = {self._hashes[sample]: sample for sample in dataset.unlabelled if sample in self._hashes}
        sought = {key: own for key, own in rest.items() if key not in found and not own.leave_out}
        found |= {key: Sample(str(path), path, None) for key, path in _located(sought, recipe).items()}
        added = []
        for key, correction in rest.items():
            if correction.relabels and (key in found or correction.leave_out):
                self.tally["for other data"] += 1
            elif correction.leave_out:
                self.tally["left out"] += 1
            elif key in found:
                added.append(self._labelled(found[key], correction))
                self.tally["added"] += 1
            else:
                self.missing.append(correction.path)
        unlabelled = [each for each in dataset.unlabelled if self._hashes.get(each) not in self._corrections]
        return replace(dataset, train=[*dataset.train, *added], unlabelled=unlabelled)

    def summary(self) -> str:
        return (
            ", ".join(f"{self.tally[name]:,} {name}" for name in _OUTCOMES if self.tally[name])
            or "none applied"
        )

    def give_notice(self) -> None:
        if self.missing:
            notice(
                f"Not applied: {counted(len(self.missing), 'correction')} whose picture is gone or was edited "
                f"({some(self.missing, 3)})."
            )
        if self.outdated:
            notice(
                f"Not applied: {counted(len(self.outdated), 'correction')} whose picture has been given another "
                f"label since ({some(self.outdated, 3)})."
            )

    def _labelled(self, sample: Sample, correction: Correction) -> Sample:
        targets = {column: _tidy(own) for column, own in correction.targets.items()}
        if (kind := tasks_of(targets)) != self._task:
            raise UsageError(f"The corrections are for {kind}, and the data is read for {self._task}.")
        if len(targets) == len(self._columns) == 1:
            targets = dict(zip(self._columns, targets.values(), strict=True))
        elif self._columns:
            if lacking := [column for column in self._columns if column not in targets]:
                raise UsageError(f"The corrections give {some(list(targets))}, and not {some(lacking)}.")
            targets = {column: targets[column] for column in self._columns}
        sample = (rechecked(sample) if correction.was else sample).with_targets(targets)
        if correction.picked:
            return labelled_by(sample, PICKED)
        return labelled_by(sample, REVIEWED) if is_unchecked(sample) else sample


def _tidy(target: Target) -> Target:
    if isinstance(target, frozenset):
        return frozenset(map(class_name, target))
    return class_name(target) if isinstance(target, str) else target
