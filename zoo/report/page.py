"""The report: one HTML file that needs nothing else. The templates say what is shown, and how much of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from zoo.data.bands import Trait
from zoo.data.samples import Sample, Skipped
from zoo.deploy.contract import Metadata
from zoo.deploy.predictor import Predictor
from zoo.report import confusion, decisions, plots, thumbnails, wording
from zoo.report.metrics import Evaluation
from zoo.report.paths import Paths, without_folders
from zoo.report.run import Run
from zoo.text import counted, printable

_LONGEST_NAME = 100
_LARGEST_DIAGRAM = 400_000


def run_page(
    run: Run,
    *,
    predictor: Predictor,
    summary: dict[str, Any],
    diagram: str,
    traits: Trait,
    preprocess: Callable[[NDArray[Any]], NDArray[Any]],
) -> str:
    """A training run's page. `traits` are those of its pictures.

    `summary` is the network's, as a dictionary, and `diagram` is its SVG. `preprocess` turns uint8
    `[n, height, width, 3]` pictures at the network's size into its `[n, channels, height, width]` input.
    """
    geometry, audit, drawing = run.metadata.geometry, run.audit, diagram.encode(errors="replace")
    troubled = {sample for found in (*audit.conflicts, *audit.leaks) for sample in found}
    copies = troubled.union(*audit.duplicates, *audit.related)
    return _render(
        "run.html",
        run.evaluation,
        run.metadata,
        paths=_paths(run.evaluation, [*run.train, *copies], audit.unreadable),
        name=run.name,
        run=run,
        plain_copies=[found for found in audit.duplicates if troubled.isdisjoint(found)],
        related=[found for found in audit.related if troubled.isdisjoint(found)],
        traits={trait.name for trait in traits},
        input_type=np.dtype(predictor.dtype).name,
        notices=run.notices,
        trained=Counter(sample.label for sample in run.train),
        curves=plots.learning_curves(run.epochs, run.kept_epoch),
        regions=decisions.regions(predictor, run.train) if len(run.metadata.columns) == 2 else None,
        stages=thumbnails.stages(run.train, geometry, preprocess) if geometry else [],
        summary=summary,
        # As a picture, the diagram shares no styles or ids with the page.
        diagram=thumbnails.data_uri(drawing, "svg+xml") if 0 < len(drawing) <= _LARGEST_DIAGRAM else None,
        file_size=predictor.path.stat().st_size,
        recipe=without_folders(run.recipe),
    )


def evaluation_page(evaluation: Evaluation, metadata: Metadata, name: str) -> str:
    """The page of a model's answers on some data."""
    return _render(
        "evaluation.html",
        evaluation,
        metadata,
        paths=_paths(evaluation),
        name=name,
        notices=evaluation.notices,
    )


def _paths(evaluation: Evaluation, samples: Sequence[Sample] = (), skipped: Sequence[Skipped] = ()) -> Paths:
    ids = [sample.id for sample in (*samples, *(answer.sample for answer in evaluation.answers))]
    return Paths(ids + [item.path for item in (*skipped, *evaluation.skipped)])


def _render(template: str, evaluation: Evaluation, metadata: Metadata, **context: Any) -> str:
    page = (
        _environment()
        .get_template(template)
        .render(
            evaluation=evaluation,
            metadata=metadata,
            noun="picture" if metadata.geometry else "row",
            thumbnails=partial(thumbnails.thumbnails, geometry=metadata.geometry),
            **context,
        )
    )
    return printable(page)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("zoo.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters |= {
        "clipped": _clipped,
        "counted": counted,
        "name": _name,
        "percent": wording.percent,
        "span": wording.span,
        "thousands": "{:,}".format,
    }
    environment.globals |= {
        "colours": decisions.COLOURS,
        "confusion": confusion,
        "headline": wording.headline,
        "inequality": decisions.inequality,
        "plots": plots,
        "zip": zip,
    }
    return environment


def _clipped(text: str, limit: int = _LONGEST_NAME) -> str:
    """Cut from the middle: long names tend to differ at their ends."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def _name(text: str, limit: int = _LONGEST_NAME) -> Markup:
    """A user's name, set apart so that right-to-left script can't reorder the words around it."""
    return Markup("<bdi>{}</bdi>").format(_clipped(text, limit))
