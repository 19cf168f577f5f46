import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from vclcli.support import thread_count
from vclcli.support.thread_count import adaptive_thread_count, choose_thread_count


@pytest.fixture
def machine(monkeypatch):
    """Eight cores and eight threads. `machine.pass_time(seconds, cores)` lets other programs use some."""
    machine = SimpleNamespace(threads=8, seconds=0.0, other_seconds=0.0)

    def pass_time(seconds, cores):
        machine.seconds += seconds
        machine.other_seconds += seconds * cores

    machine.pass_time = pass_time
    monkeypatch.setattr(torch, "get_num_threads", lambda: machine.threads)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: setattr(machine, "threads", count))
    monkeypatch.setattr(thread_count, "_IS_SET_BY_USER", False)
    monkeypatch.setattr(thread_count, "list_allowed_cores", lambda: set(range(8)))
    monkeypatch.setattr(thread_count, "time", SimpleNamespace(monotonic=lambda: machine.seconds))
    monkeypatch.setattr(
        thread_count, "_read_usage", lambda _: thread_count._Usage(machine.seconds, machine.other_seconds)
    )
    return machine


@pytest.mark.parametrize(
    ("max_threads", "free_cores", "expected"),
    [(2, 1.8, 2), (2, 1.4, 1), (2, -0.1, 1), (16, 14.0, 14), (16, 2.0, 8), (8, 13.0, 8), (3, 0.0, 2)],
)
def test_there_is_a_thread_for_each_free_core_and_at_least_half(max_threads, free_cores, expected):
    assert choose_thread_count(max_threads, free_cores) == expected


def test_the_count_follows_the_load_and_is_restored(machine):
    counts = []
    with adaptive_thread_count() as adapt:
        for seconds, cores in [(1, 0.1), (0.25, 2), (0.75, 2), (1, 0), (3, 7)]:
            machine.pass_time(seconds, cores)
            adapt()
            counts.append(machine.threads)
    assert counts == [8, 8, 6, 8, 4]
    assert machine.threads == 8


@pytest.mark.parametrize(("is_set_by_user", "enabled"), [(True, True), (False, False)])
def test_a_fixed_count_stays(machine, monkeypatch, is_set_by_user, enabled):
    monkeypatch.setattr(thread_count, "_IS_SET_BY_USER", is_set_by_user)
    with adaptive_thread_count(enabled=enabled) as adapt:
        machine.pass_time(1, 7)
        adapt()
        assert machine.threads == 8


def test_only_the_allowed_cores_count_and_a_loader_worker_is_no_other_program(monkeypatch):
    cores = [SimpleNamespace(user=1000 * (core + 1), system=200, nice=30) for core in range(3)]
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: cores)
    monkeypatch.setattr(psutil.Process, "cpu_times", lambda _: SimpleNamespace(user=4, system=3))
    niceness = {}
    monkeypatch.setattr(psutil.Process, "nice", lambda process: niceness.get(process.pid, 0))
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        assert thread_count._read_usage({0, 2}).other_seconds == 4460 - 7
        niceness[child.pid] = 2
        assert thread_count._read_usage({0, 2}).other_seconds == 4460 - 14
        child.communicate(b"\n")
