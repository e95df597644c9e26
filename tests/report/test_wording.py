from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest

from zoo.data.samples import Sample
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation
from zoo.text import percent

headline = attrgetter("headline")


def scored(right, wrong, source):
    sample = Sample("one", source, "a")
    hit, miss = (ClassAnswer.of(sample, 0, np.array(p), False) for p in ([0.9, 0.1], [0.1, 0.9]))
    other = ClassAnswer.of(sample, 1, np.array([0.1, 0.9]), False)
    return ClassEvaluation(("a", "b"), [hit, other] * (right // 2) + [miss] * wrong, split="valid")


def test_the_headline_gives_the_count_the_split_and_the_interval():
    assert headline(scored(1012, 8, np.zeros((1, 1, 3)))) == (
        "Accuracy 99.2%: right on 1,012 of 1,020 validation pictures (95% interval 98.5 to 99.6%)."
    )
    assert headline(replace(scored(10, 0, np.zeros(2)), split="cross-validation", noun="row")) == (
        "Accuracy 100.0%: right on 10 of 10 rows, by cross-validation (95% interval 72.2 to 100.0%)."
    )


@pytest.mark.parametrize(
    ("share", "text"), [(1, "100.0%"), (0, "0.0%"), (0.9999, "99.99%"), (0.00001, "0.001%"), (0.5, "50.0%")]
)
def test_only_all_and_none_read_as_all_and_none(share, text):
    assert percent(share) == text
