"""A model's results on the console, whatever its task."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from zoo.tasks.marks import Score
from zoo.text import counted, percent
from zoo_cli.output import say, say_table

if TYPE_CHECKING:
    from zoo import Evaluation, Export, Model


_FEW_CLASSES = 12


def say_candidates(candidates: Sequence[dict[str, Any]]) -> None:
    if len(candidates) < 2:
        return
    first = candidates[0]

    def row(each: dict[str, Any]) -> list[str]:
        costs = [
            "" if each[key] is None else f"{each[key]:.1f}"
            for key in ("seconds", "megabytes", "milliseconds")
        ]
        name = f"{'*' if each['chosen'] else ' '} {each['backbone']}"
        return [
            name,
            each["method"],
            each["size"],
            Score(**each["score"]).text() if each["score"] else "stopped",
            *costs,
        ]

    header = ("  candidate", "method", "size", Score(**first["score"]).words, "seconds", "MB", "ms")
    say_table(header, map(row, candidates), numbers_from=2)
    say(f"* Chosen. All were scored on the same {counted(first['count'], 'held-out picture')}.")
    say()


def say_model(model: "Model") -> None:
    say_candidates(model.metrics["candidates"])
    say(model.metrics["headline"])
    _say_outlook(model.metrics)
    for line in model.metrics["summary"]:
        say(line)
    for point in model.metrics.get("operating_point", ()):
        if (recall := point["measured_recall"]) is not None:
            samples, asked = counted(point["measured_count"], "sample"), percent(point["target"])
            say(f"Recall of {point['label']}: {percent(recall)} of {samples}, where {asked} was asked for.")
    _say_recalls(model.metrics)
    say(model.metrics["method"])
    megabytes = model.path.stat().st_size / 1e6
    say(f"Model:  {model.path} ({megabytes:,.1f} MB; licence of the backbone: {model.metrics['licence']})")
    say(f"Report: {model.report}")
    _say_first_step(model.metrics)


def _say_outlook(metrics: Mapping[str, Any]) -> None:
    """An older model's metrics have none."""
    if outlook := metrics.get("outlook"):
        say(outlook["unseen"])
        if outlook["too_small"]:
            say(outlook["test_size"])


def _say_recalls(metrics: Mapping[str, Any]) -> None:
    for name, own in metrics.get("outputs", {"": metrics}).items():
        figures, taken_for = own.get("per_class") or own.get("per_label") or {}, own.get("taken_for", {})
        rows = [
            (
                label,
                percent(f["recall"]),
                f"{round(f['recall'] * f['support']):,} of {f['support']:,}",
                taken_for.get(label, ""),
            )
            for label, f in figures.items()
            if f.get("support")
        ]
        if rows and len(figures) <= _FEW_CLASSES:
            header = (
                name or ("tag" if "per_label" in own else "class"),
                "recall",
                "found",
                "most often taken for",
            )
            say()
            say_table(
                header if taken_for else header[:3],
                (row if taken_for else row[:3] for row in rows),
                numbers_from=1,
            )
            say()


def _say_first_step(metrics: Mapping[str, Any]) -> None:
    for step in metrics.get("next_steps", ())[:1]:
        say()
        say(f"Next: {step['title']}. {step['text']}")
        for command in step["commands"]:
            say(f"  {command}")


def say_export(export: "Export") -> None:
    from rich.filesize import decimal

    if comparison := export.comparison:
        pairs = (
            pair
            for pair in comparison.pairs()
            if pair[0].figure.value or pair[0].figure.name != "strays_caught"
        )
        say_table(
            (f"{counted(comparison.after.count, 'sample')} ({comparison.after.split})", "original", "new"),
            ((old.title.removeprefix("the "), old.figure.text(), new.figure.text()) for old, new in pairs),
            numbers_from=1,
        )
        if comparison.agreement is not None:
            say(f"{percent(comparison.agreement)} keep their label.")
        if export.float_layers:
            say(f"{counted(len(export.float_layers), 'sensitive layer')} stayed in float32.")
    say(f"Model: {export.path} ({decimal(export.path.stat().st_size)})")


def say_evaluation(evaluation: "Evaluation[Any]") -> None:
    say(evaluation.headline)
    if not evaluation.seen:  # else the headline has said so
        _say_outlook(evaluation.advice)
    for line in evaluation.lines():
        say(line)
    if evaluation.skipped:
        say(f"Could not score {counted(len(evaluation.skipped), 'file')}:")
        for item in evaluation.skipped:
            say(f"  {item.path}: {item.reason}")
    for table in evaluation.tables() if evaluation.count else ():
        say()
        say_table(table.header, table.rows, numbers_from=table.numbers_from)
    _say_first_step(evaluation.advice)
