"""Which samples have shaped an earlier model that a run learns from, or starts from."""

from contextlib import suppress
from pathlib import Path

from zoo.data.remote.models import is_on_the_hub, named_model
from zoo.data.samples import Sample
from zoo.errors import UsageError, ZooError
from zoo.model_folder.contents import ModelFolder, read_json
from zoo.preparation.prepare import Data, Past
from zoo.preparation.record import Record, short
from zoo.preparation.selection import own_recipe, seen_by
from zoo.recipe.settings import Recipe
from zoo.registry import registry
from zoo.runtime.model_file import ModelFile


def past_of(file: ModelFile, recipe: Recipe, data: Data, name: str, *, with_head: bool = False) -> Past:
    """What has shaped a model's features: its own samples, and those of each model that it was built on.

    `name` is what a notice calls the model.
    """
    seen, digests, met = set[Sample](), set[str](), set[Path]()
    while (
        not _is_free_of_labels(folder := ModelFolder(file.path.parent), own := own_recipe(file)) or with_head
    ):
        met.add(folder.path.resolve())
        seen |= seen_by(file, own, recipe, data, name)
        digests |= Record(folder).listed if folder.samples.is_file() else set()
        base = named_model(own.backbone.name) if own and own.backbone else None
        if not base or base.path.resolve() in met:
            break
        file, with_head = ModelFile(base.path, "cpu"), False
    return Past(seen, digests | {short(data.survey.digest(sample)) for sample in seen})


def past_of_start(folder: Path, recipe: Recipe, data: Data, *, with_head: bool) -> Past:
    with suppress(ZooError):  # only its weights had to be whole
        return past_of(ModelFile(folder, "cpu"), recipe, data, "The earlier model", with_head=with_head)
    return Past()


def _is_free_of_labels(folder: ModelFolder, recipe: Recipe | None) -> bool:
    """Whether its embedding is that of a published backbone, as it came."""
    if not (recipe and recipe.backbone) or read_json(folder.metrics).get("epochs"):
        return False
    with suppress(UsageError):
        is_published = not (
            is_on_the_hub(name := recipe.backbone.name) or named_model(name)
        ) and registry().find("backbones", name)
        return bool(is_published) and not (Path(name).exists() or recipe.backbone.model_dump().get("weights"))
    return False
