"""A classifier's results on the console."""

from typing import TYPE_CHECKING, Any

from zoo.text import counted, percent, span
from zoo_cli.output import say, say_table

if TYPE_CHECKING:
    from zoo import Evaluation, Model

_MATRIX_CLASSES = 12


_WORST = 10


def _say_figures(figures: dict[str, Any], *, top5: bool) -> None:
    """What stands beside the accuracy, from an evaluation's dictionary."""
    if figures["count"]:
        shown = {
            "balanced accuracy": figures["balanced_accuracy"],
            "top-5": figures["top5"] if top5 else None,
        }
        beside = ", ".join(f"{name} {percent(share)}" for name, share in shown.items() if share is not None)
        baseline = f"Always naming the commonest class would give {percent(figures['baseline'])}."
        say(f"{beside.capitalize()}. {baseline}" if beside else baseline)
    unknown = [f"{percent(figures['flagged'])} of the samples of known classes"] if figures["count"] else []
    if strays := figures["strays"]["count"]:
        unknown.append(f"{figures['strays']['caught']:,} of {counted(strays, 'stray')}")
    if unknown:
        say(f"Called unknown: {', and '.join(unknown)}.")


def say_model(model: "Model") -> None:
    say(model.metrics["headline"])
    _say_figures(model.metrics, top5=len(model.classes) > 5)
    for point in model.metrics["operating_point"]:
        if (recall := point["measured_recall"]) is not None:
            samples, asked = counted(point["measured_count"], "sample"), percent(point["target"])
            say(f"Recall of {point['label']}: {percent(recall)} of {samples}, where {asked} was asked for.")
    say(model.metrics["method"])
    say(f"Model:  {model.path} (licence of the backbone: {model.metrics['licence']})")
    say(f"Report: {model.report}")


def say_export(export: dict[str, Any]) -> None:
    from rich.filesize import decimal

    if "count" in export:
        names = {"accuracy": "accuracy", "confidence": "mean confidence", "flagged": "called unknown"}
        rows = (
            (name, percent(export[f"original_{key}"]), percent(export[key])) for key, name in names.items()
        )
        say_table(
            (f"{counted(export['count'], 'sample')} ({export['measured_on']})", "original", "new"),
            rows,
            numbers_from=1,
        )
        kept = f" {counted(len(export['float_layers']), 'sensitive layer')} stayed in float32."
        say(f"{percent(export['agreement'])} keep their label.{kept if export['float_layers'] else ''}")
    say(f"Model: {export['model']} ({decimal(export['bytes'])})")


def say_evaluation(evaluation: "Evaluation") -> None:
    from zoo.tasks.classification.report.wording import headline

    say(headline(evaluation))
    _say_figures(evaluation.as_dict(), top5=True)
    if evaluation.skipped:
        say(f"Could not score {counted(len(evaluation.skipped), 'file')}:")
        for item in evaluation.skipped:
            say(f"  {item.path}: {item.reason}")
    if not evaluation.count:
        return
    say()
    rows = [
        (name, percent(f.precision), percent(f.recall), span(f.recall_interval), percent(f.f1), f.support)
        for name, f in evaluation.per_class.items()
        if f.recall is not None and f.f1 is not None
    ]
    say_table(("class", "precision", "recall", "recall's 95% interval", "F1", "count"), rows, numbers_from=1)
    say()
    if len(evaluation.classes) <= _MATRIX_CLASSES:
        matrix = ([name, *row] for name, row in zip(evaluation.classes, evaluation.confusion, strict=True))
        say_table(("true \\ predicted", *evaluation.classes), matrix, numbers_from=1)
    elif evaluation.confusions:
        say_table(
            ("worst confusions: true", "predicted", "times"), evaluation.confusions[:_WORST], numbers_from=2
        )
