"""Reads the pictures to review, and what the model has been told already."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from zoo.data.feedback.contents import sha256_of
from zoo.data.feedback.corrections import Correction, read_corrections
from zoo.data.feedback.provenance import is_unchecked
from zoo.data.samples import Dataset, Sample, Skipped, names_of
from zoo.data.sources.archives import is_archive, unpacked
from zoo.data.sources.names import meaning
from zoo.data.sources.verdicts import ALL_GOOD, is_normal
from zoo.data.sources.walking import Folder, Walk, has_picture_suffix
from zoo.data.splits import capped
from zoo.errors import UsageError, ZooError
from zoo.model_folder.contents import ModelFolder
from zoo.parallel import ordered_map
from zoo.preparation.correcting import correction_files, pictures_of
from zoo.preparation.prepare import read_for_model
from zoo.preparation.record import Record, short
from zoo.preparation.selection import own_recipe, reading_recipe
from zoo.progress import bar, collected_notices, hushed, notice, status
from zoo.recipe.settings import Recipe
from zoo.runtime.model_file import ModelFile
from zoo.text import counted

_MAY_HOLD_LABELS = (".csv", ".tsv", ".json", ".jsonl", ".xml", ".parquet")
_MOST_LEARNT = 2000
"""So many of the model's own pictures show what it has labels for."""


@dataclass(frozen=True)
class Material:
    unlabelled: list[Sample]
    """Nobody has labelled them or an exact copy. A model's answer is no label."""
    labelled: list[Sample]
    """With those that an earlier review labelled, and without those that one has looked at again."""
    learnt: list[Sample]
    """Some of the model's own labelled pictures."""
    corrections: dict[str, Correction]
    """The earlier ones, by SHA-256."""
    settled: set[str]
    """The keys of those whose pictures are in the data."""
    hashes: dict[Sample, str]
    skipped: list[Skipped]


def gather(
    file: ModelFile, sources: Sequence[str], corrections: Sequence[str | os.PathLike[str]], **reading: Any
) -> Material:
    own = own_recipe(file)
    earlier = read_corrections([*(correction_files(own) if own else ()), *corrections])
    datasets, own_data = [_read(file, own, source, reading) for source in sources], _own_data(file, own)
    samples = [sample for dataset in datasets for sample in dataset.samples]
    pool = [*(each for dataset in datasets for each in dataset.unlabelled), *filter(is_unchecked, samples)]
    labelled, known = (list(filterfalse(is_unchecked, each)) for each in (samples, own_data.samples))
    added = pictures_of(earlier, own or Recipe())
    learnt = [
        *capped(list(filterfalse(is_unchecked, own_data.train)), _MOST_LEARNT, 0),
        *added[-_MOST_LEARNT:],
    ]

    hashes = _hashes([*pool, *labelled, *known, *added])
    taken, in_record = (
        {*earlier, *(hashes[sample] for sample in (*labelled, *known))},
        _in_record(file, own_data),
    )
    unlabelled: dict[str, Sample] = {}
    for sample in pool:
        key = hashes[sample]
        if key and key not in taken and (is_unchecked(sample) or short(bytes.fromhex(key)) not in in_record):
            unlabelled.setdefault(key, sample)
    status(f"To review: {counted(len(unlabelled), 'unlabelled picture')} and {len(labelled):,} labelled.")
    unopened = [Skipped(each.id, "it can't be opened") for each in (*pool, *labelled) if not hashes[each]]
    return Material(
        unlabelled=list(unlabelled.values()),
        labelled=[
            *(
                each
                for each in labelled
                if each.label is not None and hashes[each] and hashes[each] not in earlier
            ),
            *(each for each in added if hashes[each] and not earlier[hashes[each]].was),
        ],
        learnt=[sample for sample in learnt if hashes[sample]],
        corrections=earlier,
        settled={hashes[sample] for sample in pool}.intersection(earlier),
        hashes=hashes,
        skipped=[*(item for dataset in datasets for item in dataset.skipped), *unopened],
    )


def _read(file: ModelFile, own: Recipe | None, source: str, reading: Mapping[str, Any]) -> Dataset:
    """A folder is unlabelled, whatever its subfolders are called, unless something in it gives the model's labels."""
    path, recipe = Path(source).expanduser(), reading_recipe(own, source, **reading)
    if path.is_file() and has_picture_suffix(path.name):
        return Dataset(unlabelled=[Sample(source, path, None)])
    if own and path.resolve() in (Path(each).expanduser().resolve() for each in own.sources):
        return _quietly_read(file, recipe)
    if any(reading.values()) or not (path.is_dir() or is_archive(path)):
        return _quietly_read(file, recipe)
    root = Folder.at(path) if path.is_dir() else unpacked(path)[0]
    folders, known = list(Walk([root]).folders(root)), set(map(meaning, file.labels))

    def is_known(name: str) -> bool:
        return meaning(name) in known or (file.metadata.task == "anomaly" and is_normal(name))

    try:
        dataset = _quietly_read(file, recipe)
        has_labels = "label" in dataset.reader or any(map(is_known, names_of(dataset.samples)))
        if has_labels and dataset.labelled_by != ALL_GOOD:
            return dataset
    except UsageError as error:
        if any(is_known(folder.name) for folder in folders[1:]):
            raise
        if any(name.lower().endswith(_MAY_HOLD_LABELS) for each in folders for name in each.contents.others):
            notice(f"No labels could be read from {source}, so its pictures count as unlabelled. {error}")
    pictures = [
        Sample(folder.show(name), folder.path / name, None)
        for folder in folders
        for name in folder.contents.pictures
    ]
    if not pictures:
        raise UsageError(f"{source} holds no pictures.")
    return Dataset(
        unlabelled=pictures, skipped=[fault for folder in folders for fault in folder.contents.faults]
    )


def _quietly_read(file: ModelFile, recipe: Recipe) -> Dataset:
    """The readers' notices are about training, which leaves unlabelled pictures out."""
    with hushed(True), collected_notices():
        return read_for_model(file.metadata, recipe)[0]


def _own_data(file: ModelFile, own: Recipe | None) -> Dataset:
    """Empty if it is no longer there. A named set is not fetched for this."""
    if own and own.sources and all(Path(each).expanduser().exists() for each in own.sources):
        with suppress(ZooError):
            return _quietly_read(file, own)
    return Dataset()


def _in_record(file: ModelFile, own_data: Dataset) -> set[str]:
    """What the model learnt from, where its data can't say. The record takes a model's answer for a label."""
    folder = ModelFolder.holding(file.path)
    return Record(folder).learnt if folder and folder.samples.is_file() and not own_data.samples else set()


def _hashes(samples: Sequence[Sample]) -> dict[Sample, str]:
    """A file is read once, however often it is named."""
    names = [each.source.absolute() if isinstance(each.source, Path) else each for each in samples]
    sources, found = dict(zip(names, (each.source for each in samples), strict=True)), {}
    with bar("Reading the pictures", len(sources)) as advance:
        for name, own in zip(sources, ordered_map(sha256_of, sources.values()), strict=True):
            found[name] = own
            advance(1)
    return {sample: found[name] for sample, name in zip(samples, names, strict=True)}
