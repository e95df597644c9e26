"""The charts of a model's tags."""

import numpy as np

from zoo.figures.charts import COLOURS, Axis, Chart, reliability_chart
from zoo.tasks.intervals import interval
from zoo.tasks.multilabel.metrics import TagEvaluation

_MOST_POINTS = 200


def precision_and_recall(evaluation: TagEvaluation) -> Chart:
    """A curve for each of the commonest tags, with a dot where the file's threshold lies."""
    chart = Chart("Precision against recall", Axis("Recall", 0, 100, "%"), Axis("Precision", 0, 100, "%"))
    supports = evaluation.truth.sum(0)
    commonest = [
        column for column in np.argsort(-supports, kind="stable")[: len(COLOURS)] if supports[column]
    ]
    for colour, column in enumerate(sorted(commonest)):
        hits = evaluation.truth[np.argsort(-evaluation.probabilities[:, column], kind="stable"), column]
        ranks = np.flatnonzero(hits) + 1
        caught = np.arange(1, len(ranks) + 1)
        points = np.column_stack([caught / len(ranks), caught / ranks])[:: -1 - len(ranks) // _MOST_POINTS]
        label = evaluation.labels[column]
        chart.line(100 * np.vstack([points, [0, points[-1, 1]]]), f"c{colour}", label)
        figures = evaluation.per_label[label]
        if figures.precision is not None and figures.recall is not None:
            chart.dots([(100 * figures.recall, 100 * figures.precision)], f"c{colour}")
    return chart


def reliability(evaluation: TagEvaluation) -> Chart:
    bins = [(*part, interval(round(part[1] * part[2]), part[2])) for part in evaluation.reliability]
    return reliability_chart("How often a tag applies, at each probability", "Probability", bins)
