"""Published weights, from their library's own cache if they are there, with no network call."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub
import torch
from huggingface_hub import errors

from zoo import progress
from zoo.data.remote import hub
from zoo.data.remote.downloads import Download, fetch

HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_WAY_OUT = "fetch the file on another machine and give its path as the backbone's `weights` option"
_MISSING = ("the repository has no weights file of the expected name", "Choose another backbone")


def from_hub(repository: str, file: str | None = None) -> Path:
    """The weights file of a repository on the Hugging Face Hub."""
    names = (file,) if file else HUB_FILES
    with hub.explained(repository, "weights", _MISSING, _WAY_OUT):
        for name in names:
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
                return Path(cached)
        progress.status(f"Downloading weights from {hub.address(repository)}")
        for name in names[:-1]:
            with suppress(errors.RemoteEntryNotFoundError):
                return hub.download(repository, name)
        return hub.download(repository, names[-1])


def from_url(url: str, sha256_prefix: str = "") -> Path:
    """A weights file at an address. It is kept where torchvision and timm keep theirs."""
    return fetch(
        Download(url, f"sha256:{sha256_prefix}"),
        Path(torch.hub.get_dir(), "checkpoints"),
        "TORCH_HOME",
        _WAY_OUT,
    )
