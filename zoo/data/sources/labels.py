"""Gives labels as text, with one spelling for each meaning."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zoo.data.samples import Dataset, Sample, Target, names_of
from zoo.data.sources.names import LABEL, class_name, meaning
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
        usual = Counter(name for sample in dataset.samples for name in sample.names)
        return respelt(dataset, _labels(dataset) - _rarer(clashes, usual))
    raise _clash(dataset, clashes)


def _rarer(clashes: Iterable[list[str]], counts: Mapping[str, int]) -> set[str]:
    return {label for alike in clashes for label in sorted(alike, key=counts.__getitem__, reverse=True)[1:]}


def _clash(dataset: Dataset, clashes: Sequence[list[str]]) -> UsageError:
    examples = {name: sample.id for sample in dataset.samples for name in sample.names}
    first = " and ".join(f"{label!r} (as in {examples[label]})" for label in clashes[0][:3])
    others = some([" and ".join(map(repr, alike)) for alike in clashes[1:]], 3)
    option = f"--dataset {dataset.reader['name']}:{SPELLINGS}"
    return UsageError(
        f"The labels {first} differ only in spelling{others and f', as do {others}'}. If they are one class, "
        f"spell them alike or give `{option}=merge`. If they are different classes, give `{option}=keep`."
    )


def _labels(dataset: Dataset) -> set[str]:
    return names_of(dataset.samples)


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
    new = {old: name for old, name in names.items() if name != old}

    def renamed(target: Target) -> Target:
        if isinstance(target, frozenset):
            return frozenset(new.get(tag, tag) for tag in target)
        return new.get(target, target) if isinstance(target, str) else target

    def relabelled(sample: Sample) -> Sample:
        if sample.targets:
            return sample.with_targets({column: renamed(own) for column, own in sample.targets.items()})
        return replace(sample, label=new[sample.label]) if sample.label in new else sample

    return _changed(dataset, relabelled) if new else dataset


def _changed(dataset: Dataset, change: Callable[[Sample], Sample]) -> Dataset:
    changed = dataset.with_splits(lambda split: map(change, split))
    return replace(changed, unlabelled=list(map(change, dataset.unlabelled)))


def _as_text(sample: Sample) -> Sample:
    fields = sample.fields or {}
    plain = type(sample.id) is str and type(sample.label) in _TEXT and type(sample.group) in _TEXT
    if plain and (not fields or _TEXT.issuperset(map(type, fields.values()))):
        return sample
    label = _unwrapped(sample.label)
    sample = replace(
        sample,
        id=str(sample.id),
        group=_text(sample.group),
        fields={name: _text(value) or "" for name, value in fields.items()} or None,
    )
    if isinstance(label, Mapping) and label:
        return sample.with_targets({str(column): _target(own, sample) for column, own in label.items()})
    if isinstance(label, Collection) and not isinstance(label, str):
        return sample.with_targets({LABEL: _target(label, sample)})
    return replace(sample, label=None if label is None else _name(label, sample))


def _target(given: object, sample: Sample) -> Target:
    value = _unwrapped(given)
    if isinstance(value, Collection) and not isinstance(value, str):
        if not all(isinstance(tag, str) and tag for tag in value):  # [0, 1] could be ids, flags or numbers
            raise UsageError(
                f"The sample {sample.id} has the label {value!r}. Give tags as a list of their names, and numbers as "
                "a mapping from their names."
            )
        return frozenset(map(str, value))
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return float(value) if is_number else _name(value, sample)  # type: ignore[arg-type]


def _name(value: object, sample: Sample) -> str:
    if not (text := _text(value)):
        raise UsageError(
            f"The sample {sample.id} has the label {value!r}, which is neither a name nor a number."
        )
    return text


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
