"""A classifier's charts of confidence and of training."""

from collections.abc import Sequence

import numpy as np

from zoo.figures.charts import Axis, Chart, by_epoch_points, by_step_points, curve_chart, finite_points
from zoo.tasks.classification.metrics import Epoch, Evaluation, interval

_FEW = 10


def reliability(evaluation: Evaluation) -> Chart:
    """Accuracy against confidence, each with its interval."""
    chart = Chart("Accuracy at each confidence", Axis("Confidence", 0, 100, "%"), Axis("", 0, 100, "%"))
    bins = evaluation.reliability
    chart.line([(0, 0), (100, 100)], "guide", "Perfect calibration")
    ranges = [
        [
            (100 * part.confidence, 100 * end)
            for end in interval(round(part.accuracy * part.answers), part.answers)
        ]
        for part in bins
    ]
    chart.lines(ranges, "c0 range", "95% interval")
    for few, style, label in ((False, "c0", "Measured"), (True, "c0 small", f"Under {_FEW} answers")):
        if members := [part for part in bins if (part.answers < _FEW) == few]:
            chart.dots([(100 * part.confidence, 100 * part.accuracy) for part in members], style, label)
    return chart


def confidences(evaluation: Evaluation) -> Chart:
    """What is gained and lost by acting only on answers above some confidence."""
    confidence = np.array([answer.confidence for answer in evaluation.scored])
    right = np.array([answer.rank == 0 for answer in evaluation.scored])
    kept = [(least, right[confidence >= least / 100]) for least in range(100)]
    chart = Chart(
        "If only confident answers are used", Axis("Least confidence", 0, 100, "%"), Axis("", 0, 100, "%")
    )
    chart.line([(least, 100 * len(hits) / len(right)) for least, hits in kept], "c1", "Answers kept")
    chart.line([(least, 100 * hits.mean()) for least, hits in kept if len(hits)], "c0", "Their accuracy")
    return chart


def learning_curves(epochs: Sequence[Epoch], kept: int | None) -> list[Chart]:
    """A chart for each kind of figure that the epochs have."""
    charts = (
        curve_chart(
            "Loss",
            "",
            by_step_points(epochs, "step_losses"),
            {
                "Training": by_epoch_points(epochs, "train_loss"),
                "Validation": by_epoch_points(epochs, "loss"),
            },
        ),
        curve_chart(
            "Accuracy",
            "%",
            by_step_points(epochs, "step_accuracies"),
            {
                "Training": by_epoch_points(epochs, "train_accuracy"),
                "Validation": by_epoch_points(epochs, "accuracy"),
            },
        ),
        curve_chart(
            "Validation, mean over the classes",
            "%",
            finite_points([]),
            {name.capitalize(): by_epoch_points(epochs, name) for name in ("precision", "recall", "f1")},
        ),
    )
    drawn = [chart for chart in charts if chart]
    if kept is not None:
        for chart in drawn:
            chart.line([(kept, chart.y.low), (kept, chart.y.high)], "guide", "Kept epoch")
    return drawn
