"""The cache: results that cost time, kept on disk by a key made from their inputs.

It only ever saves time. Whatever goes wrong with it is a miss, never a failure and never a wrong value.
"""

import os
import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from zoo.errors import UsageError, ZooError
from zoo.progress import notice, setting

DEFAULT_LIMIT = 10 * 10**9
_SPARE_DISK = 500 * 10**6
_READ_AT_ONCE = 256
_FILE = "zoograft-1.sqlite"
# A rollback journal, unlike a write-ahead log, works on network and read-only disks. It survives a killed
# process without syncing, and what a power cut damages is recomputed. Times of use have their own table, so
# that a hit does not rewrite its value.
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, time INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS oldest ON uses (time);
"""
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT}
_disabled = ContextVar("disabled", default=False)
_noticed: set[Path] = set()


def cache_folder() -> Path:
    """Where features and downloaded datasets are kept. It may not exist yet."""
    chosen = os.environ.get("ZOO_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("zoograft", appauthor=False)


def size_limit() -> int:
    """The most bytes that the store may take."""
    from pydantic import ByteSize, TypeAdapter  # slow to import, and `zoo predict` needs no store

    text = "0" if _disabled.get() else os.environ.get("ZOO_CACHE_LIMIT", "").strip()
    try:
        return TypeAdapter(ByteSize).validate_python(text or DEFAULT_LIMIT)
    except ValueError:
        raise UsageError(f"ZOO_CACHE_LIMIT is {text!r}. Give a size, such as 500MB or 20GB.") from None


def disabled() -> AbstractContextManager[bool]:
    """Store nothing for the length of the block."""
    return setting(_disabled, True)


class Store:
    """Bytes by key, in one file that threads and processes share. The least recently used go first."""

    def __init__(self) -> None:
        self._path = cache_folder() / _FILE
        self._limit = size_limit()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._writable = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._disconnect()

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """Each key's value, or None where it is missing or damaged."""
        values: list[bytes | None] = [None] * len(keys)
        with self._forgiving(), self._transaction("DEFERRED") as database:
            for index, key in enumerate(keys):
                row = database.execute("SELECT checksum, value FROM entries WHERE key = ?", (key,)).fetchone()
                if row and isinstance(row[1], bytes) and row[0] == _checksum(key, row[1]):
                    values[index] = row[1]
        hits = [key for key, value in zip(keys, values, strict=True) if value is not None]
        if hits and self._writable:
            with self._forgiving(), self._transaction("IMMEDIATE") as database:
                _mark_used(database, hits)
        return values

    def put_many(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Keep values under their keys. They are on disk when this returns."""
        rows = [(key, _checksum(key, value), value) for key, value in items]
        if not (rows and self._writable and self._limit):
            return
        with self._forgiving():
            # The cache must not take the room that the model is about to need.
            if self._free_disk() < sum(len(row[2]) for row in rows):
                raise OSError("the disk is nearly full")
            with self._transaction("IMMEDIATE") as database:
                database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
                _mark_used(database, [row[0] for row in rows])
                self._evict(database)

    def found_or_computed(
        self,
        keys: Sequence[bytes],
        compute: Callable[[list[int]], Iterable[Sequence[bytes | None]]],
        *,
        keep: bool = True,
    ) -> Iterator[tuple[int, bytes]]:
        """Each key's position and value, the stored ones first.

        `compute` gets the other positions, and gives their values in batches, with None where there is no value.
        Each batch is kept as it comes, so an interrupted run loses little.
        """
        missing = []
        for start in range(0, len(keys), _READ_AT_ONCE):
            for index, value in enumerate(self.get_many(keys[start : start + _READ_AT_ONCE]), start):
                if value is None:
                    missing.append(index)
                else:
                    yield index, value
        waiting = iter(missing)
        for batch in compute(missing):
            new = [(index, own) for own, index in zip(batch, waiting, strict=False) if own is not None]
            if keep:
                self.put_many((keys[index], own) for index, own in new)
            yield from new

    def fits(self, n_bytes: int) -> bool:
        """Whether so many more bytes could be kept, all at once."""
        with self._forgiving(), self._transaction("DEFERRED"):
            return self._writable and n_bytes <= min(self._limit, self._free_disk())
        return False

    def __len__(self) -> int:
        with self._forgiving(), self._transaction("DEFERRED") as database:
            return database.execute("SELECT count(*) FROM uses").fetchone()[0]
        return 0

    def _free_disk(self) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return shutil.disk_usage(self._path.parent).free - _SPARE_DISK

    def _evict(self, database: sqlite3.Connection) -> None:
        size = "SELECT (page_count - freelist_count) * page_size"
        size += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        while database.execute(size).fetchone()[0] > self._limit:
            oldest = database.execute("SELECT key FROM uses ORDER BY time LIMIT 1").fetchone()
            if oldest is None:
                break
            database.execute("DELETE FROM entries WHERE key = ?", oldest)
            database.execute("DELETE FROM uses WHERE key = ?", oldest)

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        if self._connection is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self._path, timeout=30, isolation_level=None, check_same_thread=False
            )
            # Shrinking the file as entries go can only be asked for before its first table is made.
            shrinking = (
                "" if self._path.stat().st_size else "PRAGMA page_size = 16384; PRAGMA auto_vacuum = 1;"
            )
            self._connection.executescript(shrinking + _SCHEMA)
        with self._connection:
            self._connection.execute(f"BEGIN {kind}")
            yield self._connection

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        """End the block at a fault of the cache, and leave the store ready for the next call."""
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                self._disconnect()
                # SQLite's message quotes a damaged schema, which may not be text. Then it has no code.
                code = (
                    0
                    if isinstance(error, OSError)
                    else getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
                )
                if code & 0xFF in _DAMAGE:
                    with suppress(OSError):
                        _remove_store(self._path)
                elif code != sqlite3.SQLITE_READONLY_DBMOVED:  # Another process cleared the cache.
                    self._stop_writing(error)

    def _stop_writing(self, error: Exception) -> None:
        self._writable = False
        if self._path not in _noticed:
            _noticed.add(self._path)
            notice(
                f"The cache in {self._path.parent} can't be written ({error}), so the next run will repeat "
                "this one's work. Set ZOO_CACHE to a folder with room."
            )

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _checksum(key: bytes, value: bytes) -> int:
    """Covers the key too, so that a damaged index can't hand over another entry's value."""
    return zlib.crc32(value, zlib.crc32(key))


def _mark_used(database: sqlite3.Connection, keys: Sequence[bytes]) -> None:
    now = time.time_ns()
    database.executemany("REPLACE INTO uses VALUES (?, ?)", [(key, now) for key in keys])


def _remove_store(path: Path) -> None:
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Usage:
    """What the cache holds. Sizes are in bytes, and the limit is the store's."""

    folder: Path
    entries: int
    store_bytes: int
    dataset_bytes: int
    checkpoint_bytes: int
    limit: int


def usage() -> Usage:
    path = cache_folder() / _FILE
    with Store() as store:
        entries = len(store) if path.exists() else 0
    files = [file for folder in _datasets() for file in folder.rglob("*") if file.is_file()]
    return Usage(
        folder=path.parent,
        entries=entries,
        store_bytes=path.stat().st_size if path.exists() else 0,
        dataset_bytes=sum(file.stat().st_size for file in files),
        checkpoint_bytes=sum(file.stat().st_size for file in checkpoint_files()),
        limit=size_limit(),
    )


def clear() -> Usage:
    """Delete what we wrote, and nothing else that is in the folder. Returns what was there."""
    before = usage()
    try:
        _remove_store(before.folder / _FILE)
        for folder in _datasets():
            shutil.rmtree(folder)
        for file in checkpoint_files():
            file.unlink(missing_ok=True)
    except OSError as error:
        raise ZooError(f"Could not clear the cache in {before.folder}: {error}") from error
    return before


def _datasets() -> list[Path]:
    """The folders that `zoo.data.store` wrote, whole or not. A user's folder of the same name has no mark."""
    marks = (cache_folder() / "datasets").glob(".*.ours")
    folders = [
        path for mark in marks for path in (mark.with_name(mark.stem[1:]), mark.with_suffix(".partial"))
    ]
    return [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]


def checkpoint_file(key: str) -> Path:
    return cache_folder() / "checkpoints" / f"{key}.zoo-checkpoint"


def checkpoint_files() -> list[Path]:
    pattern = checkpoint_file("*")
    return list(pattern.parent.glob(pattern.name))
