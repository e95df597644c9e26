"""Published weights, from their library's own cache if they are there, with no network call."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import huggingface_hub
import torch
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from zoo import progress
from zoo.data.sources.downloads import Download, causes, diagnosis, fetch
from zoo.errors import ZooError

HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_WAY_OUT = "fetch the file on another machine and give its path as the backbone's `weights` option"
_LOG_IN = "log in with `hf auth login` or HF_TOKEN"


def from_hub(repository: str, file: str | None = None) -> Path:
    """The weights file of a repository on the Hugging Face Hub."""
    names = (file,) if file else HUB_FILES
    address = f"{constants.ENDPOINT}/{repository}"
    try:
        for name in names:
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
                return Path(cached)
        progress.status(f"Downloading weights from {address}")
        return _download(repository, names)
    except Exception as error:  # the Hub's client lets its HTTP library's own errors through
        cause, cure = _diagnosis(error)
        raise ZooError(
            f"Could not download weights from {address}: {cause}. {cure}, or {_WAY_OUT}."
        ) from error


def _download(repository: str, names: Sequence[str]) -> Path:
    def bar(*args: Any, **kwargs: Any) -> tqdm:
        return tqdm(*args, **kwargs | {"disable": not progress.shows_bars(), "leave": False})

    download = partial(huggingface_hub.hf_hub_download, repository, tqdm_class=cast("Any", bar))
    with progress.muted("huggingface_hub"):  # it logs each retry
        for name in names[:-1]:
            with suppress(errors.RemoteEntryNotFoundError):
                return Path(download(name))
        return Path(download(names[-1]))


def _diagnosis(error: Exception) -> tuple[str, str]:
    """The cause of a failure, and its cure."""
    # The client notes a missing file on the disk. If that fails, the disk is the cause and not the file.
    for fault in () if getattr(error, "errno", None) else causes(error):
        match fault:
            case errors.OfflineModeIsEnabled():
                return (
                    "offline mode is on, and they are not in the cache",
                    "Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE for one run",
                )
            case errors.GatedRepoError():
                return "the repository is gated", f"Accept its terms on that page and {_LOG_IN}"
            case errors.RepositoryNotFoundError():
                return (
                    "the repository does not exist, or is private",
                    f"Check its name; if it is private, {_LOG_IN}",
                )
            case errors.DisabledRepoError():
                return "the repository has been disabled", "Choose another backbone"
            case errors.RemoteEntryNotFoundError():
                return "the repository has no weights file of the expected name", "Choose another backbone"
            case errors.HfHubHTTPError() if fault.response.status_code == 401:
                return "the Hub refused your token", f"Get a new one and {_LOG_IN}"
    variable = "HF_HUB_CACHE" if "HF_HUB_CACHE" in os.environ else "HF_HOME"
    return diagnosis(error, Path(constants.HF_HUB_CACHE), variable)


def from_url(url: str, sha256_prefix: str = "") -> Path:
    """A weights file at an address. It is kept where torchvision and timm keep theirs."""
    return fetch(
        Download(url, f"sha256:{sha256_prefix}"),
        Path(torch.hub.get_dir(), "checkpoints"),
        "TORCH_HOME",
        _WAY_OUT,
    )
