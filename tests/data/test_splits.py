from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zoo.data.samples import Sample
from zoo.data.splits import capped, folds, hold_out


def make(pairs, root="/data"):
    return [Sample(f"{root}/{label}/{i}.jpg", Path(), label, group) for i, (label, group) in enumerate(pairs)]


def classes(**sizes):
    return make([(label, None) for label, size in sizes.items() for _ in range(size)])


def labels(samples):
    return Counter(sample.label for sample in samples)


PAIRS = st.lists(
    st.tuples(st.sampled_from("abcd"), st.none() | st.sampled_from("uvwxyz")), min_size=1, max_size=60
)


@given(PAIRS, st.integers(2, 6))
def test_folds_keep_groups_whole_and_none_is_empty(pairs, count):
    samples = make(pairs)
    result = folds(samples, count, 0).tolist()
    groups = [sample.group or sample.id for sample in samples]
    assert len(set(zip(groups, result, strict=True))) == len(set(groups))
    assert set(result) == set(range(min(count, len(set(groups)))))


@given(PAIRS, st.floats(0.05, 0.95))
def test_hold_out_keeps_groups_whole_and_every_class(pairs, share):
    samples = make(pairs)
    kept, held = hold_out(samples, share, 0)
    assert Counter(kept + held) == Counter(samples)
    assert labels(kept).keys() == labels(samples).keys()
    assert {sample.group for sample in kept} & {sample.group for sample in held} <= {None}


@given(PAIRS, st.randoms())
def test_neither_order_nor_place_matters(pairs, random):
    def outcome(samples):
        names = [sample.id.replace("\\", "/").rsplit("/")[-1] for sample in samples]
        name = dict(zip(samples, names, strict=True))
        chosen = hold_out(samples, 0.3, 1)[1], capped(samples, 9, 1)
        return dict(zip(names, folds(samples, 3, 1), strict=True)), [
            {name[s] for s in part} for part in chosen
        ]

    moved = [replace(sample, id=sample.id.replace("/", "\\")) for sample in make(pairs, "C:/other/place")]
    random.shuffle(moved)
    assert outcome(moved) == outcome(make(pairs))


def test_folds_are_stratified():
    samples = classes(a=103, b=12, c=2, d=1)
    result = folds(samples, 5, 0)
    for label in "abcd":
        assert np.ptp(np.bincount(result[[sample.label == label for sample in samples]], minlength=5)) <= 1
    assert np.ptp(np.bincount(result)) <= 2
    assert (result != folds(samples, 5, 1)).any()


def test_a_class_of_two_groups_is_in_two_folds():
    samples = make([("a", "x")] * 30 + [("a", "y")] * 2 + [("b", None)] * 50)
    result = folds(samples, 5, 0)
    assert result[0] != result[30]


def test_each_class_gives_its_share():
    assert labels(hold_out(classes(a=100, b=20, c=3, d=2, e=1), 0.15, 0)[1]) == {"a": 15, "b": 3, "c": 1}
    assert len(hold_out(classes(a=2, b=2), 0.1, 0)[1]) == 1
    assert hold_out(classes(a=1, b=1), 0.5, 0)[1] == []


def test_a_class_of_large_groups_gives_its_smallest():
    samples = make([("a", "x")] * 30 + [("a", "y")] * 20 + [("b", None)] * 50)
    assert labels(hold_out(samples, 0.1, 0)[1]) == {"a": 20, "b": 5}


def test_capped():
    samples = classes(a=900, b=99, c=1)
    assert labels(capped(samples, 100, 0)) == {"a": 89, "b": 10, "c": 1}
    assert len(labels(capped(samples, 2, 0))) == 2
    assert capped(samples, 1000, 0) == samples
