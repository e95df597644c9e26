import random
import shutil
import sqlite3
import subprocess
import sys
from types import SimpleNamespace

import pytest

from zoo import cache
from zoo.cache import Store
from zoo.data.sources.store import stored
from zoo.errors import UsageError
from zoo.progress import collected_notices

WRITER = """
import sys
from zoo.cache import Store
with Store() as store:
    for start in range(int(sys.argv[1]), int(sys.argv[2]), 16):
        keys = [b"%d" % number for number in range(start, start + 16)]
        store.put_many((key, key * 500) for key in keys)
        assert store.get_many(keys) == [key * 500 for key in keys]
        print(start + 16, flush=True)
"""


def entries(count):
    return {b"%d" % number: b"%d" % number * 500 for number in range(count)}


def put(items):
    with Store() as store:
        store.put_many(items.items())


def get(keys):
    with Store() as store:
        return store.get_many(list(keys))


def writer(start, stop):
    return subprocess.Popen([sys.executable, "-c", WRITER, str(start), str(stop)], stdout=subprocess.PIPE)


def test_values_outlive_the_store():
    put({b"a": b"1", b"b": b""})
    assert get([b"b", b"c", b"a"]) == [b"", None, b"1"]


def test_a_damaged_entry_is_a_miss(cache_folder):
    put({b"a": b"precious", b"b": b"other"})
    (file,) = cache_folder.iterdir()
    file.write_bytes(file.read_bytes().replace(b"precious", b"previous"))
    assert get([b"a", b"b"]) == [None, b"other"]
    put({b"a": b"precious"})
    assert get([b"a"]) == [b"precious"]


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_file_gives_no_wrong_value_and_mends(cache_folder, seed):
    items = entries(60)
    put(items)
    (file,) = cache_folder.iterdir()
    chance, data = random.Random(seed), bytearray(file.read_bytes())
    if seed % 4 == 0:
        del data[chance.randrange(len(data)) :]
    else:
        # Anywhere, in the header, or in the schema at the end of the first page.
        at = chance.randrange(*[(0, len(data)), (0, 100), (16000, 16384)][seed % 4 - 1])
        length = chance.choice([1, 8, 2000])
        data[at : at + length] = chance.randbytes(length)
    file.write_bytes(data)
    assert all(value in (None, items[key]) for key, value in zip(items, get(items), strict=True))
    put(items)
    put(items)
    assert get(items) == list(items.values())


def test_two_processes_share_it():
    for process in [writer(0, 800), writer(400, 1200)]:
        process.communicate()
        assert process.returncode == 0
    assert get(entries(1200)) == list(entries(1200).values())


def test_a_killed_process_keeps_what_it_put():
    with writer(0, 10**6) as process:
        for _ in range(10):
            count = int(process.stdout.readline())
        process.kill()
    assert get(entries(count)) == list(entries(count).values())


def test_the_least_recently_used_go_first(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_LIMIT", "1MB")
    with Store() as store:
        for number in range(30):
            store.put_many([(b"%d" % number, bytes(100_000))])
            assert store.get_many([b"0"]) != [None]
        assert [value is not None for value in store.get_many([b"1", b"15", b"29"])] == [False, False, True]
        assert store.fits(500_000)
        assert not store.fits(2_000_000)
    assert 700_000 < cache.usage().store_bytes <= 1_000_000


@pytest.mark.parametrize(("text", "size"), [("", 10**10), ("0", 0), ("1.5 gb", 15 * 10**8), ("2MiB", 2**21)])
def test_limits(monkeypatch, text, size):
    monkeypatch.setenv("ZOO_CACHE_LIMIT", text)
    assert cache.size_limit() == size


def test_a_limit_that_is_no_size(monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_LIMIT", "lots")
    with pytest.raises(UsageError, match="ZOO_CACHE_LIMIT"):
        Store()


@pytest.mark.parametrize("fault", ["nearly full", "full", "read-only"])
def test_a_cache_that_cannot_be_written_is_still_read(monkeypatch, fault):
    put({b"old": b"1"})
    connect = sqlite3.connect

    def faulty(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1" if fault == "full" else "PRAGMA query_only = 1")
        return connection

    if fault == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    else:
        monkeypatch.setattr(sqlite3, "connect", faulty)
    with collected_notices() as notices:
        put({b"new": bytes(10**5)})
        put({b"new": bytes(10**5)})
        assert get([b"old", b"new"]) == [b"1", None]
    assert len(notices) == 1


def test_a_folder_that_cannot_be_made(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "file" / "cache"))
    with collected_notices() as notices, Store() as store:
        store.put_many([(b"a", b"1")])
        assert store.get_many([b"a"]) == [None]
        assert not store.fits(1)
    assert len(notices) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="an open file can't be deleted")
def test_clearing_under_a_run():
    with collected_notices() as notices, Store() as store:
        store.put_many([(b"a", b"1")])
        cache.clear()
        store.put_many([(b"b", b"2")])
        store.put_many([(b"c", b"3")])
    assert get([b"a", b"c"]) == [None, b"3"]
    assert notices == []


def test_clear_deletes_only_what_we_wrote(cache_folder):
    names = ["notes.txt", "datasets/mine/a.jpg", "datasets/b.csv", "checkpoints/best.pt"]
    for name in names:
        (cache_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (cache_folder / name).write_text("mine")
    put(entries(3))
    ours = stored("ours", lambda folder: (folder / "a").write_bytes(bytes(7)))
    (cache_folder / "checkpoints" / "1.zoo-checkpoint").write_bytes(bytes(5))
    before = cache.clear()
    assert (before.entries, before.dataset_bytes, before.checkpoint_bytes) == (3, 7, 5)
    after = cache.usage()
    assert (after.entries, after.store_bytes, after.dataset_bytes, after.checkpoint_bytes) == (0, 0, 0, 0)
    assert not ours.exists()
    assert all((cache_folder / name).read_text() == "mine" for name in names)


def test_only_missing_values_are_computed_and_each_batch_is_kept_as_it_comes():
    keys, asked = [b"%d" % number for number in range(300)], []

    def compute(missing):
        asked.extend(missing)
        yield [b"new", None]
        raise KeyboardInterrupt

    with Store() as store:
        store.put_many((key, key) for key in keys[1:-2])
        with pytest.raises(KeyboardInterrupt):
            list(store.found_or_computed(keys, compute))
        found = dict(store.found_or_computed(keys, lambda missing: [[None], [b"last"]], keep=False))
        assert asked == [0, 298, 299] and store.get_many(keys[-2:]) == [None, None]
    assert found == {0: b"new", **dict(enumerate(keys[1:-2], 1)), 299: b"last"}
