"""The report: one HTML file that needs nothing else. The templates say what is shown, and how much of it."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain, count
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from zoo.data.pictures.bands import Trait
from zoo.data.samples import Sample, Skipped
from zoo.figures import thumbnails
from zoo.figures.charts import COLOURS, learning_curves, size_chart
from zoo.inputs.pictures import Pictures
from zoo.model_folder.contents import FINDINGS_FILE
from zoo.report.examples import Examples
from zoo.report.findings import MOST_IN_A_PAGE, findings
from zoo.report.paths import Paths, without_folders
from zoo.runtime.metadata import Metadata
from zoo.runtime.model_file import ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.evaluation import Evaluation, Suspect
from zoo.tasks.interpreter import Interpreter
from zoo.tasks.marks import Score
from zoo.tasks.results import Results
from zoo.text import counted, number, percent, printable, span

_LONGEST_NAME = 100
_LARGE_SIDE, _EXAMPLE_SIDE = 448, 256
_PACKAGES = {"PIL": "pillow", "pillow_heif": "pillow-heif", "tifffile": "tifffile imagecodecs"}
"""By module, where the names differ. tifffile needs imagecodecs for most compressions."""
_LARGEST_DIAGRAM, _LARGEST_PAGE = 400_000, 5_000_000
_GALLERY_SHARES = (1, 1 / 3, 0)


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
    sources: Sequence[str] = (),
) -> str:
    """A training run's page. `traits` are those of its pictures, and `sources` the data that the user gave.

    `summary` is the network's, as a dictionary, and `diagram` is its SVG. `preprocess` turns uint8
    `[n, height, width, 3]` pictures at the network's size into its `[n, channels, height, width]` input.
    """
    model_input, audit, drawing = run.metadata.input, run.audit, diagram.encode(errors="replace")
    troubled = {sample for members in (*audit.conflicts, *audit.leaks) for sample in members}
    return _render(
        "run.html",
        run.evaluation,
        run.metadata,
        paths_of_run(run, sources),
        run.train,
        audit.suspects,
        [sample for members in audit.conflicts for sample in members],
        findings_file=FINDINGS_FILE,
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


def evaluation_page(
    evaluation: Evaluation[Any],
    metadata: Metadata,
    name: str,
    sources: Sequence[str] = (),
    findings_file: str | None = None,
) -> str:
    """The page of a model's answers on some data. `findings_file` names the CSV file beside it, if there is one."""
    return _render(
        "evaluation.html",
        evaluation,
        metadata,
        paths_of(evaluation, sources),
        findings_file=findings_file,
        name=name,
        notices=evaluation.notices,
    )


def paths_of_run(run: Results, sources: Sequence[str]) -> Paths:
    audit = run.audit
    copies = chain(*audit.conflicts, *audit.leaks, *audit.duplicates, *audit.related)
    samples = [*run.train, *copies, *(suspect.sample for suspect in audit.suspects)]
    return paths_of(run.evaluation, sources, samples, audit.unreadable)


def paths_of(
    evaluation: Evaluation[Any],
    sources: Sequence[str],
    samples: Sequence[Sample] = (),
    skipped: Sequence[Skipped] = (),
) -> Paths:
    ids = [sample.id for sample in (*samples, *(answer.sample for answer in evaluation.answers))]
    return Paths(ids + [item.path for item in (*skipped, *evaluation.skipped)], sources)


def _render(
    template: str,
    evaluation: Evaluation[Any],
    metadata: Metadata,
    paths: Paths,
    train: Sequence[Sample] = (),
    suspects: Sequence[Suspect] = (),
    conflicting: Sequence[Sample] = (),
    **context: Any,
) -> str:
    doubted = [*(suspect.sample for suspect in suspects), *conflicting]
    geometry = metadata.input.geometry if isinstance(metadata.input, Pictures) else None
    shared: dict[str, Any] = {
        "metadata": metadata,
        "geometry": geometry,
        "noun": metadata.input.noun,
        "thumbnails": partial(thumbnails.thumbnails, geometry=geometry),
        "example_picture": cache(lambda sample: thumbnails.thumbnails([sample], geometry, _EXAMPLE_SIDE)[0]),
        "large_side": _LARGE_SIDE,
        "ids": count(1),
        "paths": paths,
    }
    context |= {
        "examples": Examples(evaluation, train, doubted),
        "findings": findings(evaluation, paths, suspects),
        "most_findings": MOST_IN_A_PAGE,
    }

    def macros_of(interpreter: Interpreter, own: Evaluation[Any]) -> object:
        """Another task's parts of the page, for one of several outputs."""
        package, names = interpreter.sections()
        return (
            _environment(package)
            .get_template("sections.html")
            .make_module(shared | names | {"evaluation": own, "examples": Examples(own, (), doubted)})
        )

    package, names = interpreter_of(metadata).sections()
    page = _environment(package).get_template(template)
    # Pictures take most of the bytes, so a page that is too large shows fewer.
    for share in _GALLERY_SHARES:
        shared["gallery_share"] = share * min(1, 2 / len(evaluation.by_output))
        text = printable(
            page.render(
                shared | names | context,
                evaluation=evaluation,
                headline=evaluation.headline,
                macros_of=macros_of,
            )
        )
        if len(text.encode()) < _LARGEST_PAGE:
            break
    return text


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
        "packages": _packages,
        "percent": percent,
        "prose": _prose,
        "python": repr,
        "sureness": lambda share: ">99.9%" if share > 0.999 else percent(share),
        "span": span,
        "thousands": "{:,}".format,
    }
    environment.globals |= {
        "colours": COLOURS,
        "learning_curves": learning_curves,
        "next": next,
        "Score": Score,
        "size_chart": size_chart,
        "zip": zip,
    }
    return environment


def _clipped(text: str, limit: int = _LONGEST_NAME) -> str:
    """Cut from the middle: long names tend to differ at their ends."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def _packages(snippet: str) -> list[str]:
    """What to install for a snippet's imports."""
    modules = re.findall(r"^(?:import|from) (\w+)", snippet, re.MULTILINE)
    needed = (_PACKAGES.get(name, name).split() for name in modules if name not in sys.stdlib_module_names)
    return list(dict.fromkeys(chain(*needed)))


def _prose(text: str) -> Markup:
    """A message whose `options` are set as code."""
    pieces = enumerate(re.split(r"`([^`]+)`", _clipped(text, 1500)))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if index % 2 else piece for index, piece in pieces
    )


def _name(text: str, limit: int = _LONGEST_NAME) -> Markup:
    """A user's name, set apart so that right-to-left script can't reorder the words around it."""
    return Markup("<bdi>{}</bdi>").format(_clipped(text, limit))
