"""Gives labels as text, with one spelling for each meaning."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zoo.data.samples import Dataset, Sample
from zoo.data.sources.names import class_name, meaning
from zoo.errors import UsageError
from zoo.text import some

SPELLINGS = "spellings"
"""An option of every dataset. `merge` joins labels that are spelt alike, and `keep` leaves them apart."""
_TEXT = {str, type(None)}


def respelt(dataset: Dataset, classes: Iterable[str]) -> Dataset:
    """The dataset with its labels spelt as `classes`, where they differ only in case, spacing or form."""
    if dataset.reader.get(SPELLINGS) == "keep":
        return dataset
    return _relabelled(dataset, _spellings(_labels(dataset), set(classes)))


def normalised(dataset: Dataset) -> Dataset:
    """What a plugin read, with labels, groups and fields as text, and one spelling for each class."""
    spellings = dataset.reader.get(SPELLINGS, "merge")
    if spellings not in ("merge", "keep"):
        raise UsageError(f"The option `{SPELLINGS}` takes `merge` or `keep`, not {spellings!r}.")
    dataset = _changed(dataset, _as_text)
    dataset = _relabelled(dataset, {label: class_name(label) for label in _labels(dataset)})
    if spellings == "keep":
        return dataset
    dataset = respelt(dataset, dataset.classes)
    clashes = [alike for alike in _by_meaning(_labels(dataset)).values() if len(alike) > 1]
    if not clashes:
        return dataset
    if SPELLINGS in dataset.reader:
        usual = Counter(sample.label for sample in dataset.samples)
        return respelt(dataset, _labels(dataset) - _rarer(clashes, usual))
    raise _clash(dataset, clashes)


def _rarer(clashes: Iterable[list[str]], counts: Mapping[str | None, int]) -> set[str]:
    return {label for alike in clashes for label in sorted(alike, key=counts.__getitem__, reverse=True)[1:]}


def _clash(dataset: Dataset, clashes: Sequence[list[str]]) -> UsageError:
    examples = {sample.label: sample.id for sample in dataset.samples}
    first = " and ".join(f"{label!r} (as in {examples[label]})" for label in clashes[0][:3])
    others = some([" and ".join(map(repr, alike)) for alike in clashes[1:]], 3)
    option = f"--dataset {dataset.reader['name']}:{SPELLINGS}"
    return UsageError(
        f"The labels {first} differ only in spelling{others and f', as do {others}'}. If they are one class, "
        f"spell them alike or give `{option}=merge`. If they are different classes, give `{option}=keep`."
    )


def _labels(dataset: Dataset) -> set[str]:
    return {sample.label for sample in dataset.samples if sample.label is not None}


def _by_meaning(labels: Iterable[str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for label in sorted(labels):
        alike[meaning(label)].append(label)
    return alike


def _spellings(labels: set[str], classes: set[str]) -> dict[str, str]:
    """The class that each other label means, where only one can be meant."""
    alike = _by_meaning(classes)
    meant = {label: alike.get(meaning(label), []) for label in labels - classes}
    return {label: names[0] for label, names in meant.items() if len(names) == 1}


def _relabelled(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    new: dict[str | None, str] = {old: name for old, name in names.items() if name != old}
    return (
        _changed(dataset, lambda s: replace(s, label=new[s.label]) if s.label in new else s)
        if new
        else dataset
    )


def _changed(dataset: Dataset, change: Callable[[Sample], Sample]) -> Dataset:
    changed = dataset.with_splits(lambda split: map(change, split))
    return replace(changed, unlabelled=list(map(change, dataset.unlabelled)))


def _as_text(sample: Sample) -> Sample:
    fields = sample.fields or {}
    plain = type(sample.id) is str and type(sample.label) in _TEXT and type(sample.group) in _TEXT
    if plain and (not fields or _TEXT.issuperset(map(type, fields.values()))):
        return sample
    return replace(
        sample,
        id=str(sample.id),
        label=_label_text(sample.label, sample),
        group=_text(sample.group),
        fields={name: _text(value) or "" for name, value in fields.items()} or None,
    )


def _label_text(label: object, sample: Sample) -> str | None:
    value = _unwrapped(label)
    if (isinstance(value, Collection) and not isinstance(value, str)) or (
        value is not None and not _text(value)
    ):
        raise UsageError(
            f"The sample {sample.id} has the label {value!r}. A label is one class: a name or a whole number. "
            "Several labels for a sample are not supported yet."
        )
    return _text(value)


def _text(value: object) -> str | None:
    """None for a value that is missing."""
    value = _unwrapped(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _unwrapped(value: Any) -> object:
    """A Python value in place of numpy's or torch's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
