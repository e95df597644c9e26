"""`zoo.review`: a page of the pictures that are most worth a person's time. It needs no torch."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from zoo.advice.commands import Commands
from zoo.api.predict import Predictor
from zoo.data.feedback.corrections import FILE_NAME
from zoo.data.samples import Skipped
from zoo.errors import UsageError, ZooError
from zoo.inputs.pictures import Pictures
from zoo.model_folder.contents import ModelFolder
from zoo.outputs import Kind, Output
from zoo.preparation.reading import Paths
from zoo.preparation.selection import own_recipe
from zoo.progress import notice, shown
from zoo.reviewing.forms import form_for
from zoo.reviewing.gathering import gather
from zoo.reviewing.page import MARK, review_page
from zoo.reviewing.questions import answers_for, to_check, to_label
from zoo.tasks.evaluation import Prediction
from zoo.text import counted, some


@dataclass(frozen=True)
class Review:
    path: Path
    """The page."""
    unlabelled: list[str]
    suspects: list[str]
    """The paths of the page's pictures, in its order: first `unlabelled`, then `suspects`."""
    left: int
    """How many more of either kind the page had no room for."""
    command: str
    """What to run once the page has saved its corrections."""
    skipped: list[Skipped]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}


def review(
    model: str | os.PathLike[str] | Predictor,
    data: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    count: int = 200,
    random: bool = False,
    corrections: Paths = (),
    dataset: str | dict[str, Any] | None = None,
    label: str | Sequence[str] | None = None,
    force: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Review:
    """Write a page, by default `review.html`, on which a person labels up to `count` pictures of `data`.

    Unlabelled pictures that are unsure and unlike each other come first, or with `random` a fair sample of them. Then
    come the labels that may be wrong. What the model's own corrections or further `corrections` have settled is not
    asked again, and is part of the file that the page saves. `dataset` and `label` are as for `evaluate`.
    """
    if count < 1:
        raise UsageError(f"count must be 1 or more, not {count}.")
    if not (sources := _listed(data)):
        raise UsageError("No data was given. Name a folder of pictures.")
    with shown(progress):
        file = model if isinstance(model, Predictor) else Predictor(model, device)
        form, pictures = form_for(file.metadata), file.metadata.input
        assert isinstance(pictures, Pictures)
        page = Output(
            Path(output or "review.html").expanduser(), Kind("an earlier review page", _is_page), force
        )
        material = gather(file, sources, _listed(corrections), dataset=dataset, label=label or None)
        page.check([file.path, *sources, *_listed(corrections), *(each.source for each in material.hashes)])

        outcomes = answers_for(file, form, material)
        answers = {
            sample: answer
            for sample, key in material.hashes.items()
            if isinstance(answer := outcomes.get(key), Prediction)
        }
        if skipped := [*material.skipped, *(each for each in outcomes.values() if isinstance(each, Skipped))]:
            reasons = [f"{each.path} ({each.reason})" for each in skipped]
            notice(f"Skipped {counted(len(skipped), 'file')}: {some(reasons, 3)}.")
        if skipped and not (material.settled or answers.keys() & {*material.unlabelled, *material.labelled}):
            raise ZooError(f"No picture of {some(sources)} can be read.")
        doubted, pool = (
            to_check(file, form, material, answers),
            sum(s in answers for s in material.unlabelled),
        )
        suspects = doubted[: max(count // 2, count - pool)]
        unlabelled = to_label(form, material, answers, count - len(suspects), random=random)

        folder = ModelFolder.holding(file.path)
        again = Commands(folder.path if folder else file.path, sources, own_recipe(file), is_saved=True)
        command = again.train_corrected() or f"zoo train DATA --corrections {FILE_NAME}"
        text = review_page(
            [*unlabelled, *suspects],
            form,
            material,
            pictures.geometry,
            title=some([Path(source).resolve().name for source in sources], 3),
            command=command,
            identity=repr((form.field, file.labels, [str(Path(source).resolve()) for source in sources])),
            is_fair=random,
            is_whole=len(unlabelled) == pool,
        )
        with page.written() as partial:
            partial.write_text(text, "utf-8", newline="")
    paths = ([question.sample.id for question in own] for own in (unlabelled, suspects))
    left = pool + len(doubted) - len(unlabelled) - len(suspects)
    return Review(page.path, next(paths), next(paths), left, command, skipped)


def _listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(1024)
