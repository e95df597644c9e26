"""The notes that `zoo predict --sort-into` leaves in each folder, and what they say of the pictures there.

A note lies beside its pictures, so it goes wherever they are copied or moved as a folder.
"""

import json
import re
import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from zoo.data.feedback.contents import hashes_among
from zoo.data.feedback.provenance import EASY, MODEL, PICKED, can_measure, labelled_by
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.names import class_name, meaning
from zoo.data.sources.tags import tags_in
from zoo.progress import notice
from zoo.text import counted, one_line

UNSURE, UNKNOWN = "_unsure", "_unknown"
TAG_SEPARATOR = ";"
NOTES = "unchecked-predictions-*.txt"
NOTE_HEADER = (
    "# A model sorted these pictures into this folder, so `zoo train` and `zoo evaluate` measure nothing on them.\n"
    "# Once you have checked the folder, delete this file. For a single picture, delete its line.\n"
)
LABEL_FILE = ".zoo-label"
"""It holds a folder's label where its name can't, and null in the folders of unsure and unknown pictures."""
SURE_FILE = ".zoo-sure"
"""Beside the folders, it has a note's line for each picture that the model was sure of. It outlasts the notes."""
_FEW_UNSURE = 0.03
"""So many unlabelled pictures for each sure one hardly move a figure."""
_LINE = re.compile(r"^([0-9a-f]{64})\s+(\d+)\s+(.*)$", re.MULTILINE)


class _Noted(NamedTuple):
    sha256: str
    size: int
    folder: Path


def new_note_name() -> str:
    """Each run has its own, so that merging two sorted folders loses no note."""
    return NOTES.replace("*", secrets.token_hex(3))


def note_line(sha256: str, size: int, name: str) -> str:
    return f"{sha256}  {size}  {one_line(name)}\n"


def label_of(folder: Path) -> str | None:
    """A folder that was renamed since has the label that its name gives."""
    with suppress(OSError, ValueError, KeyError):
        label = json.loads((folder / LABEL_FILE).read_bytes())[folder.name]
        return None if label is None else str(label)
    return None if folder.name in (UNSURE, UNKNOWN) and any(folder.glob(NOTES)) else class_name(folder.name)


def with_notes_applied(dataset: Dataset) -> Dataset:
    """With sorted pictures marked as the model's, and the unsure and unknown ones unlabelled."""
    by_folder = defaultdict[Path, list[Sample]](list)
    for sample in dataset.samples:
        if isinstance(sample.source, Path):
            by_folder[sample.source.parent].append(sample)
    changed, apart = _marked(by_folder), list[Sample]()
    for folder, samples in by_folder.items():
        if (label := label_of(folder)) != class_name(folder.name):
            own = [sample for sample in samples if _is_labelled_by(folder, sample)]
            changed |= {each: _relabelled(changed.get(each, each), label) for each in own}
            apart += own if label is None else ()
    if apart:
        notice(f"Left out as unlabelled: {counted(len(apart), 'picture')} in {UNSURE} or {UNKNOWN}.")
    gone = set(apart)
    return replace(
        dataset.with_splits(lambda split: (changed.get(each, each) for each in split if each not in gone)),
        unlabelled=[*dataset.unlabelled, *(changed[each] for each in apart)],
        skipped=[item for item in dataset.skipped if not fnmatch(Path(item.path).name, NOTES)],
    )


def with_easy_marked(dataset: Dataset) -> Dataset:
    """Pictures that a model was sure of would flatter it, so they measure nothing until the unsure have labels too."""
    folders = Counter(each.source.parent for each in dataset.unlabelled if isinstance(each.source, Path))
    easy = dict[Sample, Sample]()
    for folder, unsure in folders.items():
        if folder.name != UNSURE or not (file := folder.parent / SURE_FILE).is_file():
            continue
        sizes = {sha256: int(size) for sha256, size, _ in _LINE.findall(file.read_text("utf-8", "replace"))}
        if unsure > _FEW_UNSURE * len(sizes):
            beside = [
                each
                for each in filter(can_measure, dataset.samples)
                if isinstance(each.source, Path) and each.source.is_relative_to(folder.parent)
            ]
            hashes = hashes_among(beside, set(sizes.values()))
            easy |= {each: labelled_by(each, EASY) for each, own in hashes.items() if own in sizes}
    return dataset.with_splits(lambda split: (easy.get(each, each) for each in split)) if easy else dataset


def _marked(by_folder: Mapping[Path, Sequence[Sample]]) -> dict[Sample, Sample]:
    """A picture that a person moved into a folder that is still unchecked has that person's label."""
    emptied = (
        above / name for above in {folder.parent for folder in by_folder} for name in (UNSURE, UNKNOWN)
    )
    marked, unlisted, departed = {}, {}, list[_Noted]()
    for folder in {*by_folder, *emptied}:
        noted = _read_notes(folder)
        for sample in by_folder.get(folder, ()) if noted else ():
            is_listed = noted.pop(one_line(Path(str(sample.source)).name), None)
            if _is_labelled_by(folder, sample):
                if is_listed:
                    marked[sample] = labelled_by(sample, MODEL)
                else:
                    unlisted[sample] = folder
        departed += noted.values()
    homes = {noted.sha256: noted.folder for noted in departed}
    for sample, own in hashes_among(list(unlisted), {noted.size for noted in departed}).items():
        if own in homes:
            is_renamed = homes[own] == unlisted[sample]
            marked[sample] = labelled_by(sample, MODEL if is_renamed else PICKED)
    return marked


def _is_labelled_by(folder: Path, sample: Sample) -> bool:
    """A list may give a picture another label than its folder does."""
    names = tags_in(folder.name, TAG_SEPARATOR) if sample.targets else [folder.name]
    return set(map(meaning, sample.names)) == set(map(meaning, names))


def _relabelled(sample: Sample, label: str | None) -> Sample:
    if label is None or not sample.targets:
        return replace(sample, label=label, targets=None)
    return sample.with_targets(dict.fromkeys(sample.targets, tags_in(label, TAG_SEPARATOR)))


def _read_notes(folder: Path) -> dict[str, _Noted]:
    """By the pictures' names."""
    return {
        name: _Noted(sha256, int(size), folder)
        for note in folder.glob(NOTES)
        for sha256, size, name in _LINE.findall(note.read_text("utf-8-sig", "replace"))
    }
