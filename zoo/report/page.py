"""The report: one HTML file that needs nothing else. The templates say what is shown, and how much of it."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from zoo.data.pictures.bands import Trait
from zoo.data.samples import Sample, Skipped
from zoo.figures import thumbnails
from zoo.figures.charts import COLOURS, learning_curves
from zoo.inputs.pictures import Pictures
from zoo.report.paths import Paths, without_folders
from zoo.runtime.metadata import Metadata
from zoo.runtime.model_file import ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.evaluation import Evaluation
from zoo.tasks.interpreter import Interpreter
from zoo.tasks.results import Results
from zoo.text import counted, number, percent, printable, span

_LONGEST_NAME = 100
_LARGEST_DIAGRAM = 400_000


def run_page(
    run: Results,
    *,
    file: ModelFile,
    file_size: int,
    recipe: str,
    summary: dict[str, Any],
    diagram: str,
    traits: Trait,
    preprocess: Callable[[NDArray[Any]], NDArray[Any]],
) -> str:
    """A training run's page. `traits` are those of its pictures.

    `summary` is the network's, as a dictionary, and `diagram` is its SVG. `preprocess` turns uint8
    `[n, height, width, 3]` pictures at the network's size into its `[n, channels, height, width]` input.
    """
    model_input, audit, drawing = run.metadata.input, run.audit, diagram.encode(errors="replace")
    troubled = {sample for members in (*audit.conflicts, *audit.leaks) for sample in members}
    copies = troubled.union(*audit.duplicates, *audit.related)
    return _render(
        "run.html",
        run.evaluation,
        run.metadata,
        paths=_paths(run.evaluation, [*run.train, *copies], audit.unreadable),
        name=run.name,
        run=run,
        plain_copies=[members for members in audit.duplicates if troubled.isdisjoint(members)],
        related=[members for members in audit.related if troubled.isdisjoint(members)],
        traits={trait.name for trait in traits},
        input_type=np.dtype(model_input.dtype).name,
        notices=run.notices,
        trained=Counter(sample.label for sample in run.train),
        model_file=file,
        stages=thumbnails.stages(run.train, model_input.geometry, preprocess)
        if isinstance(model_input, Pictures)
        else [],
        summary=summary,
        # As a picture, the diagram shares no styles or ids with the page.
        diagram=thumbnails.data_uri(drawing, "svg+xml") if 0 < len(drawing) <= _LARGEST_DIAGRAM else None,
        file_size=file_size,
        recipe=without_folders(recipe),
    )


def evaluation_page(evaluation: Evaluation[Any], metadata: Metadata, name: str) -> str:
    """The page of a model's answers on some data."""
    return _render(
        "evaluation.html",
        evaluation,
        metadata,
        paths=_paths(evaluation),
        name=name,
        notices=evaluation.notices,
    )


def _paths(
    evaluation: Evaluation[Any], samples: Sequence[Sample] = (), skipped: Sequence[Skipped] = ()
) -> Paths:
    ids = [sample.id for sample in (*samples, *(answer.sample for answer in evaluation.answers))]
    return Paths(ids + [item.path for item in (*skipped, *evaluation.skipped)])


def _render(template: str, evaluation: Evaluation[Any], metadata: Metadata, **context: Any) -> str:
    geometry = metadata.input.geometry if isinstance(metadata.input, Pictures) else None
    shared = {
        "metadata": metadata,
        "geometry": geometry,
        "noun": metadata.input.noun,
        "thumbnails": partial(thumbnails.thumbnails, geometry=geometry),
        "paths": context["paths"],
    }

    def macros_of(interpreter: Interpreter, own: Evaluation[Any]) -> object:
        """Another task's parts of the page, for one of several outputs."""
        package, names = interpreter.sections()
        return (
            _environment(package)
            .get_template("sections.html")
            .make_module(shared | names | {"evaluation": own})
        )

    package, names = interpreter_of(metadata).sections()
    page = _environment(package).get_template(template)
    return printable(
        page.render(
            shared | names | context, evaluation=evaluation, headline=evaluation.headline, macros_of=macros_of
        )
    )


@cache
def _environment(task_package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in ("zoo.report", task_package)]),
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
        "number": number,
        "percent": percent,
        "python": repr,
        "sureness": lambda share: ">99.9%" if share > 0.999 else percent(share),
        "span": span,
        "thousands": "{:,}".format,
    }
    environment.globals |= {"colours": COLOURS, "learning_curves": learning_curves, "zip": zip}
    return environment


def _clipped(text: str, limit: int = _LONGEST_NAME) -> str:
    """Cut from the middle: long names tend to differ at their ends."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def _name(text: str, limit: int = _LONGEST_NAME) -> Markup:
    """A user's name, set apart so that right-to-left script can't reorder the words around it."""
    return Markup("<bdi>{}</bdi>").format(_clipped(text, limit))
