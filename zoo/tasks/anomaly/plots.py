"""The charts and the maps on an anomaly model's page."""

from collections.abc import Sequence

import numpy as np

from zoo.data.pictures.decode import Unreadable
from zoo.data.pictures.geometry import Geometry
from zoo.figures.charts import Axis, Chart
from zoo.figures.thumbnails import Thumbnail, encoded
from zoo.parallel import ordered_map
from zoo.tasks.anomaly.maps import drawn
from zoo.tasks.anomaly.metrics import AnomalyAnswer, AnomalyEvaluation

_SIDE = 320
_MOST_POINTS = 400


def scores(evaluation: AnomalyEvaluation) -> Chart:
    """For each score, the share of good pictures and of defects that lie above it."""
    values = np.array([1, *(answer.score for answer in evaluation.answers)])
    chart = Chart("Called anomalous, at any threshold", Axis.around("Score", values), Axis("", 0, 100, "%"))
    for answers, style, label in (
        (evaluation.good, "c0", "Good pictures"),
        (evaluation.defects, "c1", "Defects"),
    ):
        if answers:
            own = np.sort([answer.score for answer in answers])[:: 1 + len(answers) // _MOST_POINTS]
            shares = np.linspace(100, 0, len(own) + 1).repeat(2)
            chart.line(np.column_stack([[chart.x.low, *own.repeat(2), chart.x.high], shares]), style, label)
    chart.line([(1, 0), (1, 100)], "guide", "The file's threshold")
    return chart


def roc(evaluation: AnomalyEvaluation) -> Chart:
    chart = Chart(
        "Defects caught against false alarms", Axis("False alarms", 0, 100, "%"), Axis("Caught", 0, 100, "%")
    )
    is_defect = np.array(
        [answer.is_defect for answer in sorted(evaluation.answers, key=lambda each: -each.score)]
    )
    points = np.column_stack(
        [(~is_defect).cumsum() / len(evaluation.good), is_defect.cumsum() / len(evaluation.defects)]
    )
    chart.line([(0, 0), (100, 100)], "guide", "Guessing")
    chart.line(
        100 * np.vstack([(0, 0), points[:: 1 + len(points) // _MOST_POINTS], (1, 1)]), "c0", "Any threshold"
    )
    own = (evaluation.false_alarms.share or 0, evaluation.caught.share or 0)
    chart.dots(100 * np.array(own), "c1", "The file's")
    return chart


def varied(answers: Sequence[AnomalyAnswer], limit: int) -> list[AnomalyAnswer]:
    """Some of each kind, from over the whole range of scores."""
    ordered = sorted(answers, key=lambda answer: (answer.sample.label or "", answer.score))
    return [
        ordered[index]
        for index in np.linspace(0, len(ordered) - 1, min(limit, len(ordered))).round().astype(int)
    ]


def maps(answers: Sequence[AnomalyAnswer], geometry: Geometry) -> list[Thumbnail | None]:
    """None for a file that has gone since it was scored."""

    def overlaid(answer: AnomalyAnswer) -> Thumbnail | None:
        try:
            picture = geometry.read(answer.sample.source)
        except Unreadable:
            return None
        return Thumbnail(encoded(drawn(answer.map, geometry, picture, _SIDE)[0], "jpeg"), coarse=False)

    return list(ordered_map(overlaid, answers))
