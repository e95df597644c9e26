"""The CSV file of `zoo predict`, as a list of pictures whose labels are marked as the model's."""

from dataclasses import replace
from pathlib import Path

from zoo.data.feedback.answer_lists import (
    ANSWERED_TASK,
    MODEL_ANSWER,
    RELATIVE_PATH,
    AnswerColumn,
    answer_columns,
    answer_text,
    is_edited,
    unescaped,
)
from zoo.data.feedback.provenance import is_unchecked
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.names import STRAY, YES
from zoo.data.sources.sheets import SAMPLE_ROWS, Column, Sheet, arrange, is_sheet, read_cells
from zoo.data.sources.verdicts import DEFECT, GOOD
from zoo.data.sources.walking import Folder
from zoo.errors import UsageError
from zoo.progress import notice
from zoo.text import counted
from zoo_plugins.datasets.lists.columns import gather, split_column
from zoo_plugins.datasets.lists.label_cells import NOT_GIVEN
from zoo_plugins.datasets.lists.listed import Listing
from zoo_plugins.datasets.lists.paths import Locator
from zoo_plugins.datasets.options import ListOptions

_VERDICTS = {"true": DEFECT, "false": GOOD}
_APART = "(apart)"
"""A field that says that the model had no answer to stand by."""


def accepts(path: Path) -> bool:
    return is_sheet(path) and any(answer_columns(row.cells) for row in read_cells(path, limit=5)[0])


def read(options: ListOptions, path: Path | None) -> Dataset:
    if path is None or not accepts(path):
        raise UsageError("Give a file that `zoo predict --csv` wrote, as in `zoo train answers.csv`.")
    rows, delimiter = read_cells(path, options.encoding)
    header = next(row for row in rows if answer_columns(row.cells))
    sheet = arrange(str(path), rows, lambda row: row.line > header.line and row.filled > 1)
    columns = [replace(column, cells=list(map(unescaped, column.cells))) for column in sheet.columns]
    sheet = replace(sheet, columns=columns, delimiter=delimiter)

    answers = answer_columns([column.name for column in columns])
    apart = Column(_APART, _without_answer(sheet, answers), named=True)
    answers = _asked_for(answers, sheet, options)
    tasks = {own.name: own.task for own in answers}
    task = options.hint("task") or (answers[0].task if len(set(tasks.values())) == 1 else tasks)
    if task == "classification" and len(answers) > 1:
        task = tasks
    labels = [_labels(sheet, own) for own in answers]
    locator, paths = _paths(sheet, path)
    split = split_column(sheet, options)
    others = [c for c in columns if c not in (paths, split) and c.name not in [own.header for own in answers]]
    listing = Listing(sheet, locator, paths, split, [*others, apart], None)
    read = listing.labelled(labels, _exact(options, sheet).following({"task": task}, {}), "train")

    placed = [(split or "train", sample) for split, sample in read.placed]
    left = {sample for _, sample in placed if _is_apart(sample)}
    if len(left) == len(placed):
        raise UsageError(f"The model called every picture of {path} unknown, or could not read it.")
    if left:
        notice(f"Left out as unlabelled: {counted(len(left), 'picture')} that the model had no answer for.")
    dataset = gather([(split, sample) for split, sample in placed if sample not in left], read.skipped)
    unlabelled = [replace(sample, label=None, targets=None) for _, sample in placed if sample in left]
    return replace(
        dataset,
        unlabelled=[*dataset.unlabelled, *unlabelled],
        labelled_by=read.columns,
        reader=read.settled | ({ANSWERED_TASK: task} if isinstance(task, str) else {}),
    )


def _asked_for(answers: list[AnswerColumn], sheet: Sheet, options: ListOptions) -> list[AnswerColumn]:
    """Those that `--label` names, if it does. It may be meant for a list that is given beside this one."""
    if len(answers) == 1 and not any(map(sheet.find, options.label_names if options.label else ())):
        return answers
    known = {name: own for own in answers for name in (own.name, own.header)}
    return [
        known.get(name) or AnswerColumn(sheet.require(name).name, name, answers[0].task)
        for name in (options.label_names if options.label else [own.name for own in answers])
    ]


def _labels(sheet: Sheet, answer: AnswerColumn) -> Column:
    cells = sheet.require(answer.header).cells
    if answer.task == "anomaly":
        return Column(answer.name, [_VERDICTS.get(cell.lower(), cell) for cell in cells], named=True)
    return Column(answer.name, cells, named=True)


def _without_answer(sheet: Sheet, answers: list[AnswerColumn]) -> list[str]:
    """For each row, "yes" if the model called it unknown or failed on it, and nobody has given it a label since."""
    unknown, before = sheet.find("unknown"), sheet.find(MODEL_ANSWER)
    labels = zip(*(sheet.require(own.header).cells for own in answers), strict=True)
    return [
        "yes"
        if (error or (unknown and unknown.cells[index].lower() in YES))
        and not (before and is_edited(cells, before.cells[index]))
        else ""
        for index, (error, cells) in enumerate(zip(sheet.require("error").cells, labels, strict=True))
    ]


def _is_apart(sample: Sample) -> bool:
    return bool((sample.fields or {}).get(_APART)) and is_unchecked(sample)


def _exact(options: ListOptions, sheet: Sheet) -> ListOptions:
    """A model's own class is a class, though it may be called `-1` or `NA`, and its tags hold no separator."""
    given = set(column.cells) if (column := sheet.find(MODEL_ANSWER)) else set()
    settled: dict[str, object] = {"separator": options.separator or ";"}
    if answer_text([STRAY]) in given and options.strays is None:
        settled["strays"] = False
    if not given.isdisjoint(answer_text([name]) for name in NOT_GIVEN):
        settled["na"] = options.na or "class"
    return options.model_copy(update=settled)


def _paths(sheet: Sheet, path: Path) -> tuple[Locator, Column]:
    """The way that finds the most pictures. The file may have been moved since it was written, or they may."""
    beside, here = Locator(Folder.at(path.parent)), Locator(Folder.at(Path()))
    ways = [(beside, sheet.find(RELATIVE_PATH)), (here, sheet.find("path")), (beside, sheet.find("path"))]

    def found(way: tuple[Locator, Column]) -> int:
        return sum(bool(way[0].locate(cell)) for cell in way[1].cells[:: len(sheet.lines) // SAMPLE_ROWS + 1])

    best = max(((locator, column) for locator, column in ways if column), key=found)
    if not found(best):
        raise UsageError(
            f"No picture in {path} can be found, starting with {best[1].cells[0]}. Put the file back where it was "
            "written. The answers for a table's rows can't be learnt from, since they lack its columns."
        )
    return best
