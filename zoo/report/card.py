"""The model card, in the Hugging Face Hub's form. It is for publishing, so it names no file and shows no picture."""

import re
from typing import Any

import jinja2
import yaml

from zoo.inputs.pictures import Pictures
from zoo.runtime.model_file import ModelFile
from zoo.tasks.catalogue import interpreter_of
from zoo.tasks.results import Results
from zoo.text import counted, one_line, some

_HUB_LICENCES = re.compile(
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|[al]?gpl-3\.0|unknown"
)
"""The Hub refuses a card whose licence is not on its list. Any other is given as "other"."""
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]|:(?=//)")


def model_card(run: Results, file: ModelFile, file_size: int, teacher: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("zoo.report"),
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"counted": counted, "some": some}
    model_input = run.metadata.input
    text = environment.get_template("card.md").render(
        run=run,
        evaluation=run.evaluation,
        outlook=run.evaluation.advice["outlook"],
        metadata=run.metadata,
        interpreter=interpreter_of(run.metadata),
        geometry=model_input.geometry if isinstance(model_input, Pictures) else None,
        noun=model_input.noun,
        outputs=file.output_names,
        megabytes=f"{file_size / 1e6:,.1f}",
        teacher=teacher,
    )
    return f"---\n{yaml.safe_dump(_front_matter(run), sort_keys=False, allow_unicode=True)}---\n\n{text}"


def _front_matter(run: Results) -> dict[str, Any]:
    task, licence, name = run.metadata.task, run.metadata.licence, one_line(run.name)
    if isinstance(run.metadata.input, Pictures):
        pipeline = "other" if task in ("regression", "multitask") else "image-classification"
    else:
        pipeline = "tabular-regression" if task == "regression" else "tabular-classification"
    metrics = [
        {
            "type": own.score.name,
            "name": one_line(f"{own.score.title} {output}".strip()),
            "value": float(f"{value:.4g}"),
        }
        for output, own in run.evaluation.by_output.items()
        if (value := own.score.value) is not None
    ]
    result = {
        "task": {"type": pipeline},
        "dataset": {"name": name, "type": "custom", "split": run.evaluation.split},
        "metrics": metrics,
    }
    return {
        "library_name": "zoograft",
        "pipeline_tag": pipeline,
        "license": licence if _HUB_LICENCES.fullmatch(licence) else "other",
        "tags": ["onnx", "zoograft", task],
        **({"model-index": [{"name": name, "results": [result]}]} if metrics else {}),
    }


def _as_text(value: object) -> str:
    """Every value that the template shows stays text in Markdown."""
    return _MARKUP.sub(r"\\\g<0>", one_line(str(value)))
