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


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"jobs/cpu.max": "50000 100000", "jobs/ours/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_container_s_quota(monkeypatch, tmp_path, files, cores):
    for name, text in {**files, "own": "0::/jobs/ours\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert cpu_count() == cores
