"""Keeps a model's own answers, and pictures that were picked for being hard or easy, out of every headline."""

from dataclasses import replace

from zoo.data.feedback.contents import hashes_among, size_of
from zoo.data.feedback.provenance import can_measure, is_easy, is_picked, is_unchecked
from zoo.data.feedback.sorted_folders import UNSURE, with_easy_marked
from zoo.data.samples import Dataset, Sample
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted

_HOW_TO_CHECK = (
    "To mark an answer as checked, use `zoo review`, put your name in its cell of the column `labelled_by`, or "
    "delete its sorted folder's unchecked-predictions file."
)


def only_fit_to_measure(dataset: Dataset, source: str) -> Dataset:
    """The data that a finished model may be scored on."""
    dataset = with_easy_marked(dataset)
    if all(map(can_measure, dataset.samples)):
        return dataset
    kept = dataset.with_splits(lambda split: filter(can_measure, split))
    if not kept.samples and any(map(is_easy, dataset.samples)):
        raise UsageError(
            f"The labelled pictures of {source} are those that a model was sure of, so they would flatter it. Move "
            f"those in {UNSURE} to their classes' folders too."
        )
    if not kept.samples:
        raise UsageError(
            f"The labels of {source} are a model's own answers, so they can't measure a model. {_HOW_TO_CHECK}"
        )
    _give_notice(dataset)
    return kept


def without_needless_answers(dataset: Dataset) -> Dataset:
    """The data to train on. A model's answer gives way to a person's label, and is of no use in a held-out split."""
    dataset = with_easy_marked(dataset)
    if all(map(can_measure, dataset.samples)):
        return dataset
    overruled = _overruled(dataset)
    if overruled:
        notice(f"Left out: {counted(len(overruled), 'answer')} of a model, for pictures that have a label.")
    dataset = dataset.with_splits(lambda split: (sample for sample in split if sample not in overruled))
    _give_notice(dataset)
    valid, test = (list(filter(can_measure, split)) for split in (dataset.valid, dataset.test))
    return replace(dataset, valid=valid, test=test)


def _overruled(dataset: Dataset) -> set[Sample]:
    answers = list(filter(is_unchecked, dataset.samples))
    others = [sample for sample in dataset.samples if not is_unchecked(sample)]
    sizes = {size_of(each.source) for each in answers} & {size_of(each.source) for each in others}
    labelled = set(hashes_among(others, sizes).values())
    return {sample for sample, own in hashes_among(answers, sizes).items() if own in labelled}


def _give_notice(dataset: Dataset) -> None:
    if count := sum(map(is_unchecked, dataset.samples)):
        labels = counted(count, "label is a model's answer", "labels are a model's answers")
        notice(f"{labels} that nobody checked. No figure is measured on those. {_HOW_TO_CHECK}")
    if count := sum(map(is_easy, dataset.samples)):
        notice(
            f"{counted(count, 'picture was', 'pictures were')} sorted for being easy, and would make the model look "
            f"better than it is. No figure is measured on those until the pictures in {UNSURE} have labels too."
        )
    if count := sum(map(is_picked, dataset.samples)):
        notice(
            f"{counted(count, 'picture was', 'pictures were')} picked for being hard, and would make the model look "
            "worse than it is. No figure is measured on those. Labels from `zoo review --random` count."
        )
