import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.figures import charts as plots
from zoo.tasks.classification.metrics import ClassEpoch
from zoo.tasks.classification.report import confusion
from zoo.tasks.classification.report import regions as decisions
from zoo.tasks.classification.report.plots import learning_curves


def values_of(chart, label):
    """Read a series back from its drawing."""
    [path] = [series.path for series in chart.series if series.label == label]
    across, down = np.array(re.findall(r"[ML]([-\d.]+) ([-\d.]+)", path), float).T
    x = np.interp(across, [chart.left, chart.right], [chart.x.low, chart.x.high])
    return x, np.interp(down, [chart.top, chart.bottom], [chart.y.high, chart.y.low])


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_has_distinct_ticks(values):
    axis = plots.Axis.around("", np.array(values))
    assert axis.low < min(values) <= max(values) < axis.high
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7


def test_large_values_that_lie_close_together_have_distinct_ticks():
    labels = [label for _, label in plots.Axis("", 20_240_101, 20_240_104).ticks]
    assert len(set(labels)) == len(labels)


def test_smoothing_removes_noise_and_does_not_lag():
    ramp = np.linspace(2, 0, 1000)
    assert np.abs(plots.smoothed(ramp + np.resize([0.5, -0.5], 1000)) - ramp)[20:-50].max() < 0.02


def test_a_long_curve_is_thinned_but_keeps_its_spike():
    losses = np.ones(50_000)
    losses[12_500] = 9
    [chart] = learning_curves([ClassEpoch(0, loss=2), ClassEpoch(1, loss=1.5, step_losses=losses)], kept=1)
    x, y = values_of(chart, "Training, each step")
    assert len(x) <= 600
    assert (x[y.argmax()], y.max()) == pytest.approx((0.25, 9), abs=0.01)
    assert values_of(chart, "Validation")[1] == pytest.approx([2, 1.5], abs=0.01)


def test_the_decision_line_is_the_files_own(make):
    run, predictor = make.table()
    chart = decisions.region_chart(predictor, run.metadata.input.columns, run.train)
    age, dose = values_of(chart, "Decision line")
    assert np.abs(2 * age - dose - 1).max() < 0.02
    assert np.ptp(dose) > 0.95 * (chart.y.high - chart.y.low)
    age, dose = values_of(chart, "yes")
    assert len(age) == sum(sample.label == "yes" for sample in run.train)
    assert (2 * age - dose > 0.98).all()


def test_part_of_a_matrix_accounts_for_every_answer(make):
    labels = tuple(map(str, range(40)))
    evaluation = make.evaluation(labels, make.samples(labels, 4000))
    classes = confusion.most_confused(evaluation, 6)
    worst = evaluation.confusions[0]
    assert [labels[index] for index in classes[:2]] == [worst.label, worst.predicted]
    rows = confusion.rows(evaluation, classes)
    assert rows[0].cells[1][0] == worst.times
    assert [sum(count for count, _ in row.cells) + row.elsewhere for row in rows] == [100] * 6
