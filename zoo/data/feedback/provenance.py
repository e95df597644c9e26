"""Where a label came from, which decides whether it can measure a model."""

from dataclasses import replace

from zoo.data.samples import Sample

LABELLED_BY = "labelled_by"
"""The field that says so. It is also a column of `zoo predict --csv`, so any list that has it keeps the mark."""
MODEL = "model"
"""A model's answer that nobody checked."""
PICKED = "person, on a hard picture"
"""A person's label for a picture that was picked because a model was unsure or wrong. Those are no fair sample."""
EASY = "person, on an easy picture"
"""A checked answer that the model was sure of, while the unsure ones that came with it still have no label."""
REVIEWED = "person, in a review"
_SECOND_LOOK = "(looked at again)"
_COLUMNS_OF_ANSWERS = ({"unknown", "error"}, {"anomalous", "score", "error"})


def is_unchecked(sample: Sample) -> bool:
    """Answers stay the model's if their column `labelled_by` is taken away."""
    fields = sample.fields or {}
    if LABELLED_BY in fields:
        return fields[LABELLED_BY].casefold() == MODEL
    return any(fields.keys() >= own for own in _COLUMNS_OF_ANSWERS)


def is_picked(sample: Sample) -> bool:
    return (sample.fields or {}).get(LABELLED_BY) == PICKED


def is_easy(sample: Sample) -> bool:
    return (sample.fields or {}).get(LABELLED_BY) == EASY


def can_measure(sample: Sample) -> bool:
    """Whether a sample may count in a headline."""
    return not (sample.fields and (is_unchecked(sample) or is_picked(sample) or is_easy(sample)))


def may_be_echoed(sample: Sample) -> bool:
    """Whether the model that gave the unchecked answers may have learnt this label. A checked row came later."""
    return (sample.fields or {}).get(LABELLED_BY, REVIEWED) in (REVIEWED, PICKED)


def was_rechecked(sample: Sample) -> bool:
    """Whether a person has kept or changed the label in a review. It is then not called suspect again."""
    return _SECOND_LOOK in (sample.fields or {})


def rechecked(sample: Sample) -> Sample:
    return replace(sample, fields={**(sample.fields or {}), _SECOND_LOOK: ""})


def labelled_by(sample: Sample, origin: str) -> Sample:
    return replace(sample, fields={**(sample.fields or {}), LABELLED_BY: origin})
