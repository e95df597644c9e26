"""Published weights, from their library's own cache if they are there, with no network call."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from zoo import progress
from zoo.data.downloads import Download, fetch
from zoo.errors import ZooError

HUB_FILES = ("model.safetensors", "pytorch_model.bin")
MEGABYTE = 1_000_000
_WAY_OUT = "fetch the file on another machine and give its path as the backbone's `weights` option"


def from_hub(repository: str, file: str | None = None) -> Path:
    """The weights file of a repository on the Hugging Face Hub."""
    names = (file,) if file else HUB_FILES
    for name in names:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
    with _downloading(f"https://huggingface.co/{repository}") as start_bar, _quiet_hub():

        class Bar(tqdm):
            """The Hub's client may open two of these for one file. Only the first is shown."""

            started = False

            def __init__(self, *args: Any, total: float | None = None, **kwargs: Any) -> None:
                super().__init__(total=total, disable=True)
                self.advance = start_bar(0 if Bar.started else total)
                Bar.started = True

            def update(self, n: float | None = 1) -> None:
                self.advance(n or 0)

        for name in names:
            try:
                return Path(huggingface_hub.hf_hub_download(repository, name, tqdm_class=Bar))
            except LocalEntryNotFoundError:  # the Hub did not answer, so another name would fare no better
                raise
            except EntryNotFoundError:
                continue
        raise FileNotFoundError(f"it has no {' or '.join(names)}")


def from_url(url: str, sha256_prefix: str = "") -> Path:
    """A weights file at an address. It is kept where torchvision and timm keep theirs."""
    return fetch(Download(url, f"sha256:{sha256_prefix}"), Path(torch.hub.get_dir(), "checkpoints"), _WAY_OUT)


@contextmanager
def _downloading(address: str) -> Iterator[Callable[[float | None], Callable[[float], None]]]:
    """Turn any failure into one error. Yields a function that starts a bar of so many bytes."""
    progress.status(f"Downloading weights from {address}")
    with ExitStack() as bars:

        def start_bar(total: float | None) -> Callable[[float], None]:
            advance = bars.enter_context(progress.bar("Weights", total and total / MEGABYTE, "MB"))
            return lambda count: advance(count / MEGABYTE)

        try:
            yield start_bar
        except Exception as error:  # the Hub's client lets its HTTP library's own errors through
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ZooError(
                f"Could not download weights from {address}: {reason}. Check the connection, or {_WAY_OUT}."
            ) from error


@contextmanager
def _quiet_hub() -> Iterator[None]:
    """The Hub's client writes each retry to standard error."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
