"""Files on the Hugging Face Hub, through its own client and cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from zoo import progress
from zoo.data.remote.downloads import causes, diagnosis
from zoo.errors import ZooError

_LOG_IN = "log in with `hf auth login` or HF_TOKEN"


def address(repository: str) -> str:
    return f"{constants.ENDPOINT}/{repository}"


def download(repository: str, name: str, revision: str | None = None) -> Path:
    def bar(*args: Any, **kwargs: Any) -> tqdm:
        return tqdm(*args, **kwargs | {"disable": not progress.shows_bars(), "leave": False})

    with progress.muted("huggingface_hub"):  # it logs each retry
        return Path(
            huggingface_hub.hf_hub_download(repository, name, revision=revision, tqdm_class=cast("Any", bar))
        )


@contextmanager
def explained(repository: str, what: str, missing: tuple[str, str], way_out: str) -> Iterator[None]:
    """Say why a download failed, and what to do. `missing` is the cause and the cure if a file is not there."""
    try:
        yield
    except Exception as error:  # the Hub's client lets its HTTP library's own errors through
        cause, cure = _diagnosis(error, missing)
        raise ZooError(
            f"Could not download {what} from {address(repository)}: {cause}. {cure}, or {way_out}."
        ) from error


def _diagnosis(error: Exception, missing: tuple[str, str]) -> tuple[str, str]:
    """The cause of a failure, and its cure."""
    # The client notes a missing file on the disk. If that fails, the disk is the cause and not the file.
    for fault in () if getattr(error, "errno", None) else causes(error):
        match fault:
            case errors.OfflineModeIsEnabled():
                return (
                    "offline mode is on, and the cache has no copy",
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
                return "the repository has been disabled", "Choose another"
            case errors.RevisionNotFoundError():
                return "the repository has no such branch, tag or commit", "Check its name"
            case errors.RemoteEntryNotFoundError():
                return missing
            case errors.HfHubHTTPError() if fault.response.status_code == 401:
                return "the Hub refused your token", f"Get a new one and {_LOG_IN}"
    variable = "HF_HUB_CACHE" if "HF_HUB_CACHE" in os.environ else "HF_HOME"
    return diagnosis(error, Path(constants.HF_HUB_CACHE), variable)
