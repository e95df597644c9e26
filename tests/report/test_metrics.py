import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as peer

import zoo
from zoo.tasks.classification.metrics import ClassAnswer, ClassEvaluation, interval


def evaluation_of(targets, probabilities):
    sample = zoo.Sample("", np.zeros(1), None)
    answers = [ClassAnswer.of(sample, int(t), p, False) for t, p in zip(targets, probabilities, strict=True)]
    return ClassEvaluation([str(index) for index in range(len(probabilities[0]))], answers)


def test_figures_equal_scikit_learns():
    random = np.random.default_rng(0)
    probabilities, targets = random.dirichlet([0.5] * 8, 500), random.choice(8, 500, p=np.arange(1, 9) / 36)
    ours, predicted = evaluation_of(targets, probabilities), probabilities.argmax(1)
    assert ours.accuracy == pytest.approx(peer.accuracy_score(targets, predicted))
    assert ours.balanced_accuracy == pytest.approx(peer.balanced_accuracy_score(targets, predicted))
    assert ours.top5 == pytest.approx(peer.top_k_accuracy_score(targets, probabilities, k=5))
    assert ours.baseline == np.bincount(targets).max() / 500
    np.testing.assert_array_equal(ours.confusion, peer.confusion_matrix(targets, predicted))
    expected = np.array(peer.precision_recall_fscore_support(targets, predicted, average=None)).T
    np.testing.assert_allclose([figures[:4] for figures in ours.per_class.values()], expected)


@pytest.mark.parametrize(("right", "count"), [(0, 5), (7, 10), (40, 40), (1013, 1020)])
def test_the_interval_is_wilsons(right, count):
    assert interval(right, count) == pytest.approx(
        binomtest(right, count).proportion_ci(method="wilson"), abs=1e-6
    )


def test_a_tie_is_right_only_for_the_class_that_is_named():
    assert evaluation_of([0, 1], np.full((2, 2), 0.5)).accuracy == 0.5


def test_calibration_error_and_strays():
    found = evaluation_of([0, 0, 0, 1, -1], np.array([[0.95, 0.05]] * 5))
    assert (found.count, len(found.strays), found.calibration_error) == (4, 1, pytest.approx(0.2))
