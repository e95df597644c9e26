"""Prepares data for distillation, so that nothing held out reaches the student."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zoo.data.remote.models import named_model
from zoo.data.samples import Dataset, Sample
from zoo.data.sources.walking import picture_files
from zoo.errors import UsageError
from zoo.inputs.pictures import Pictures
from zoo.model_folder.contents import ModelFolder
from zoo.preparation.lineage import past_of
from zoo.preparation.prepare import Data, Teaching, if_it_matches
from zoo.preparation.record import short
from zoo.progress import notice, status
from zoo.recipe.settings import Recipe
from zoo.registry import registry
from zoo.runtime.model_file import ModelFile
from zoo.text import counted


def with_teaching(data: Data, recipe: Recipe) -> Data:
    if not (recipe.teacher or recipe.unlabelled):
        return data
    if not isinstance(data.input, Pictures) or data.interpreter.name == "anomaly":
        raise UsageError(
            "A teacher is for a network that learns from labelled pictures, not for tables or anomalies."
        )
    if not (
        recipe.teacher or recipe.max_mb or recipe.max_ms or any(own.teacher for own in recipe.candidates)
    ):
        raise UsageError(
            "Unlabelled pictures are learnt from a teacher. Add one, as in `--teacher dinov2-small`."
        )
    teaching = Teaching()
    if folder := teacher_folder(recipe.teacher):
        file = ModelFile(folder.path, "cpu")
        if not isinstance(file.metadata.input, Pictures) or file.metadata.extra_inputs:
            raise UsageError(f"The teacher {folder.path} must take pictures, and nothing else.")
        teaching = Teaching(**past_of(file, recipe, data, "The teacher")._asdict(), key=key_of(file))
    unlabelled = () if recipe.unlabelled is False else _unlabelled(data, recipe)
    digests = {short(data.survey.digest(sample)) for sample in unlabelled}
    return replace(
        data, teaching=replace(teaching, unlabelled=unlabelled, digests=teaching.digests | digests)
    )


def key_of(teacher: ModelFile) -> str:
    with teacher.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def teacher_folder(teacher: str | None) -> ModelFolder | None:
    """None for the name of a backbone."""
    folder = named_model(teacher) if teacher else None
    if teacher and not folder and teacher.lower().endswith(".onnx"):
        raise UsageError(
            f"{teacher} has no record of the pictures that it has seen. Give the teacher's model folder."
        )
    if teacher and not folder:
        try:
            registry().find("backbones", teacher)
        except UsageError as error:
            raise UsageError(f"The teacher {teacher} is not a model folder. {error}") from None
    return folder


def _unlabelled(data: Data, recipe: Recipe) -> Sequence[Sample]:
    given = list(data.dataset.unlabelled)
    if recipe.unlabelled:
        folder = Path(recipe.unlabelled).expanduser()
        if not (files := list(picture_files(folder)) if folder.is_dir() else []):
            raise UsageError(f"{folder} is not a folder with pictures in it.")
        given += [Sample(str(file), file, None) for file in files]
    if not given:
        return ()
    both = Dataset(train=data.dataset.samples, test=given)
    survey, _ = data.input.survey(
        both,
        if_it_matches(recipe.group, both),
        settle=False,
        find_related=recipe.find_related,
        unlabelled=False,
    )
    near = survey.seen(survey.dataset.train)
    kept = [sample for sample in survey.dataset.test if sample not in near]
    if len(kept) < len(given):
        notice(
            f"{counted(len(given) - len(kept), 'unlabelled picture is', 'unlabelled pictures are')} left out, as "
            "unreadable, as a copy or a version of a labelled one, or as a member of its group."
        )
    status(f"{counted(len(kept), 'unlabelled picture')} can be learnt from the teacher.")
    return kept
