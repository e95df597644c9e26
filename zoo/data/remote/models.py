"""Finds the model that a user names: a path, or `hf:USER/NAME` on the Hugging Face Hub."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from zoo.errors import UsageError
from zoo.model_folder.contents import MODEL_FILE, ModelFolder

_ON_THE_HUB = re.compile(
    r"hf:(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>\w[\w.-]*\.onnx))?(?:@(?P<revision>.+))?"
)


def is_on_the_hub(model: object) -> bool:
    return isinstance(model, str) and model.startswith("hf:")


def model_path(model: str | os.PathLike[str], *, weights: bool = False) -> Path:
    """A model folder or an ONNX file on this machine. `weights` is whether PyTorch's are needed too."""
    return _downloaded(os.fspath(model), weights) if is_on_the_hub(model) else Path(model).expanduser()


def named_model(text: str) -> ModelFolder | None:
    """The model folder that a backbone's or a teacher's name stands for, if it does."""
    return _whole_folder(text) if is_on_the_hub(text) else ModelFolder.named(text)


@cache  # so that all steps of a run get one revision
def _whole_folder(name: str) -> ModelFolder:
    if folder := ModelFolder.named(str(_downloaded(name, weights=True))):
        return folder
    raise UsageError(f"{name} is only an ONNX file, and a whole model folder is needed here.")


def _downloaded(name: str, weights: bool) -> Path:
    from huggingface_hub import errors, try_to_load_from_cache  # slow to import

    from zoo.data.remote import hub

    if not (match := _ON_THE_HUB.fullmatch(name)):
        raise UsageError(f"{name} is no name on the Hugging Face Hub. Write it as hf:USER/NAME.")
    repository, file = match["repository"], match["file"] or MODEL_FILE
    missing = f"the repository has no {file}", "Name one that holds a zoograft model folder"
    with hub.explained(repository, "the model", missing, "download it elsewhere and give its path"):
        path = hub.download(repository, file, match["revision"])
        # The Hub's cache has a folder for each commit, so the other files are of the same model.
        folder, commit = ModelFolder(path.parent), path.parent.name
        for part in set(folder.parts) - {folder.onnx, *([] if weights else [folder.weights])}:
            if try_to_load_from_cache(repository, part.name, revision=commit) is None:
                with suppress(errors.RemoteEntryNotFoundError):
                    hub.download(repository, part.name, commit)
    return path if match["file"] else folder.path
