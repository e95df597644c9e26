"""The charts of a model's numbers."""

import numpy as np

from zoo.figures.charts import Axis, Chart
from zoo.tasks.regression.metrics import ValueEvaluation

_MOST_DOTS = 1500
_FEW_VALUES = 12


def predicted_against_true(evaluation: ValueEvaluation, column: int) -> Chart:
    stride = 1 + evaluation.count // _MOST_DOTS
    truth, value = (evaluation.column(name)[::stride, column] for name in ("truth", "value"))
    inside, both = evaluation.inside[::stride, column], np.concatenate([truth, value])
    if 1 < len(steps := np.unique(truth)) <= _FEW_VALUES:  # else the dots would hide each other
        truth = truth + np.random.default_rng(0).uniform(-0.12, 0.12, len(truth)) * np.diff(steps).min()
        both = np.concatenate([truth, value])
    chart = Chart(evaluation.labels[column], Axis.around("True", both), Axis.around("Predicted", both))
    chart.line([(chart.x.low, chart.x.low), (chart.x.high, chart.x.high)], "guide", "Exactly right")
    for own, style, label in ((inside, "c0 small", "Inside the interval"), (~inside, "c1 small", "Outside")):
        if own.any():
            chart.dots(np.column_stack([truth[own], value[own]]), style, label)
    return chart


def errors(evaluation: ValueEvaluation, column: int) -> Chart:
    """The share of answers within each distance, beside that of always guessing the mean."""
    truth, shares = evaluation.column("truth")[:, column], np.linspace(0, 1, 101)
    own, guessed = (
        np.quantile(each, shares) for each in (evaluation.errors[:, column], np.abs(truth - truth.mean()))
    )
    widest = float(max(own[-2], guessed[-2])) or 1.0
    chart = Chart(
        f"Answers within an error, for {evaluation.labels[column]}",
        Axis("Error", 0, widest),
        Axis("", 0, 100, "%"),
    )
    for distances, style, label in ((guessed, "c9", "Always the mean"), (own, "c0", "The model")):
        chart.line(np.column_stack([distances, 100 * shares])[distances <= widest], style, label)
    return chart
