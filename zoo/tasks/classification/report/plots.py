"""A classifier's charts of confidence and of training."""

from collections.abc import Sequence

import numpy as np

from zoo.figures import charts
from zoo.figures.charts import (
    Axis,
    Chart,
    by_epoch_points,
    by_step_points,
    curve_chart,
    finite_points,
    reliability_chart,
)
from zoo.tasks.classification.metrics import ClassEpoch, ClassEvaluation
from zoo.tasks.intervals import interval


def reliability(evaluation: ClassEvaluation) -> Chart:
    """Accuracy against confidence, each with its interval."""
    bins = [(*b, interval(round(b.accuracy * b.answers), b.answers)) for b in evaluation.reliability]
    return reliability_chart("Accuracy at each confidence", "Confidence", bins)


def confidences(evaluation: ClassEvaluation) -> Chart:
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


def learning_curves(epochs: Sequence[ClassEpoch], kept: int | None) -> list[Chart]:
    """A chart for each kind of figure that the epochs have."""
    return charts.learning_curves(
        epochs,
        kept,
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
