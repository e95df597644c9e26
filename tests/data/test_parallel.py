import itertools
import threading

import pytest

from zoo import parallel, resources
from zoo.parallel import ordered_map
from zoo.progress import collected_notices, notice
from zoo.resources import cpu_count


def test_results_keep_their_order_when_work_ends_out_of_order(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    second_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_done.wait(30)
        second_done.set()
        return item

    assert list(ordered_map(work, range(20))) == list(range(20))


def test_an_endless_source_is_read_only_so_far_ahead():
    source = itertools.count()
    results = ordered_map(str, source, ahead=3)
    assert list(itertools.islice(results, 5)) == ["0", "1", "2", "3", "4"]
    results.close()
    assert next(source) <= 5 + 3


def test_an_error_comes_at_its_turn():
    results = ordered_map(lambda number: 1 / number, [1, 0, 2])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_notices_from_threads_are_kept():
    with collected_notices() as notices:
        list(ordered_map(notice, ["a", "b"]))
    assert sorted(notices) == ["a", "b"]


def test_processes_of_one_machine_share_its_cores(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 9)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert cpu_count() == 2


def test_the_memory_limit_of_a_parent_group_holds(monkeypatch, tmp_path):
    (tmp_path / "jobs/ours").mkdir(parents=True)
    for name, text in {
        "own": "0::/jobs/ours\n",
        "jobs/memory.max": "1000\n",
        "jobs/ours/memory.max": "max\n",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUP", tmp_path / "own")
    assert resources.free_memory() < 1000
