"""Where a model folder goes, and how it gets there whole."""

import ctypes
import itertools
import os
import platform
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from zoo.errors import UsageError, ZooError
from zoo.files import flush, rename
from zoo.model_folder.contents import EXPORT_FILES, MANIFEST_FILE, ModelFolder
from zoo.model_folder.seal import is_untouched
from zoo.progress import notice

RUNS = Path("runs")
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"


class Destination:
    """The folder that the user named, or else a new one under `runs`."""

    def __init__(self, output: str | os.PathLike[str] | None, name: str, force: bool) -> None:
        self._named = output is not None
        self._name, self._force = name, force
        self.path = self._new_run() if output is None else Path(output).expanduser()
        real = self.path.resolve()
        if Path.cwd().is_relative_to(real) or os.path.ismount(real):
            raise UsageError(
                f"A model folder is put in place by renaming, so it can't be the current folder, one above it or a "
                f"mount point, as {self.path} is. Try -o {self.path / 'model'}."
            )
        self._refuse_other_contents()
        parent = next(folder for folder in real.parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise UsageError(f"Can't write the model inside {parent}. Choose another place with -o.")

    def earlier_runs(self) -> list[Path]:
        """The model folders that may hold this very run."""
        places = [self.path] if self._named else itertools.takewhile(Path.exists, self._run_folders())
        return [] if self._force else [place for place in places if ModelFolder(place).holds_a_model()]

    def take(self, folder: Path) -> None:
        """Go to the folder of an earlier run, which may be replaced."""
        self.path, self._named, self._force = folder, True, True

    def check_free(self) -> None:
        self._refuse_other_contents()
        if (self.path / MANIFEST_FILE).exists() and not self._force:
            raise UsageError(
                f"{self.path} already holds a model. Replace it with --force, or choose another -o."
            )

    @contextmanager
    def staged(self) -> Iterator[ModelFolder]:
        """Yield a hidden folder to fill. It takes the destination's place if the block succeeds."""
        real = self.path.resolve()
        stage = real.with_name(f".{real.name}.{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.partial")
        try:
            _remove_abandoned(real.parent)
            stage.mkdir(parents=True)
            yield ModelFolder(stage)
            for file in stage.iterdir():
                flush(file)
        except BaseException as error:
            shutil.rmtree(stage, ignore_errors=True)
            if isinstance(error, OSError):
                raise ZooError(self._failure(error)) from error
            raise
        try:
            self._commit(stage)
        except (OSError, UsageError) as error:
            raise ZooError(
                f"{self._failure(error)} The finished model is in {_kept(stage, real)}."
            ) from error
        shutil.rmtree(stage, ignore_errors=True)

    def _failure(self, error: Exception) -> str:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        return f"Can't write the model to {self.path}: {reason}."

    def _commit(self, stage: Path) -> None:
        if not self._named:
            self.path = self._new_run()  # another run may have finished meanwhile
        self.check_free()
        real = self.path.resolve()
        if (real / MANIFEST_FILE).exists():
            _spare_own_card(ModelFolder(real).card, ModelFolder(stage).card)
            ours = {file.name for file in stage.iterdir()} | EXPORT_FILES
            # What the user keeps beside a model stays. Exports of the old model would pass for the new one's.
            shutil.copytree(
                real,
                stage,
                symlinks=True,
                ignore=lambda at, _: ours if Path(at) == real else (),
                dirs_exist_ok=True,
            )
            _exchange(stage, real)
        else:
            if real.exists():
                real.rmdir()
            rename(stage, real)

    def _refuse_other_contents(self) -> None:
        path = self.path
        if (
            path.exists()
            and not ModelFolder(path).holds_a_model()
            and (not path.is_dir() or any(path.iterdir()))
        ):
            raise UsageError(
                f"{path} exists and is not a model folder, so it is never replaced. Choose another -o."
            )

    def _run_folders(self) -> Iterator[Path]:
        yield RUNS / self._name
        yield from (RUNS / f"{self._name}-{number}" for number in itertools.count(2))

    def _new_run(self) -> Path:
        return next(folder for folder in self._run_folders() if not folder.exists())


def _spare_own_card(earlier: Path, new: Path) -> None:
    """A README.md that the user wrote or changed stays, and the new card goes beside it."""
    if earlier.is_file() and not is_untouched(earlier):
        places = (earlier.with_name(f"README.{count}.md") for count in itertools.count(2))
        name = next(place.name for place in places if not place.exists() or is_untouched(place))
        new.rename(new.with_name(name))
        notice(
            f"Your own {earlier.name} was kept, and may describe the earlier model. The new card is {name}."
        )


def _kept(stage: Path, target: Path) -> Path:
    """Copy a finished model that can't be moved into place to where it will be seen, and not cleared away."""
    with suppress(OSError):
        copy = shutil.copytree(
            stage, target.with_name(f"{target.name}.finished-{secrets.token_hex(4)}"), symlinks=True
        )
        shutil.rmtree(stage, ignore_errors=True)
        return copy
    return stage


def _remove_abandoned(parent: Path) -> None:
    """Delete the staging folders that killed runs of this machine left behind."""
    for stage in parent.glob(".*.partial"):
        match = re.search(rf"\.{_HOST}-(\d+)-[0-9a-f]{{8}}\.partial$", stage.name)
        if match and not psutil.pid_exists(int(match[1])):
            shutil.rmtree(stage, ignore_errors=True)


def _exchange(new: Path, old: Path) -> None:
    """Put `new` in the place of `old`: in one step on Linux and macOS, if the file system can."""
    swap, here = 2, -100  # RENAME_EXCHANGE or RENAME_SWAP, and AT_FDCWD
    if sys.platform != "win32":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "renameat2") and libc.renameat2(here, bytes(new), here, bytes(old), swap) == 0:
            return
        if hasattr(libc, "renamex_np") and libc.renamex_np(bytes(new), bytes(old), swap) == 0:
            return
    # Between these renames the earlier model is whole, under a name that can be seen.
    aside = old.with_name(f"{old.name}.replaced-{secrets.token_hex(4)}")
    rename(old, aside)
    try:
        rename(new, old)
    except BaseException:
        rename(aside, old)
        raise
    shutil.rmtree(aside, ignore_errors=True)
