import os
import sys
import threading
import time

import pytest
import torch

from vclcli.support import spinning

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports the waits for a core")


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch):
    for name in spinning._USER_SETTINGS:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def _two_threads():
    count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(count)


def list_threads():
    return set(os.listdir("/proc/self/task"))


@pytest.mark.usefixtures("_two_threads")
def test_the_idle_team_outnumbers_the_cores_only_during_contention(monkeypatch):
    before = list_threads()
    added = []

    def read(_):
        for is_contended in (False, True, True, False):
            yield is_contended
            added.append(len(list_threads() - before))

    monkeypatch.setattr(spinning, "_iter_contention", read)
    python_threads = set(threading.enumerate())
    spinning._watch(threading.Event())
    team = len(os.sched_getaffinity(0)) + 1
    assert added[:3] == [0, team, team]
    assert not set(threading.enumerate()) - python_threads


def test_contention_is_judged_by_the_threads_that_lasted_through_a_poll(monkeypatch):
    readings = [{"a": (0, 0), "ended": (0, 900)}, {"a": (100, 2), "new": (0, 900)}, {"a": (150, 52)}]
    monkeypatch.setattr(spinning, "_read_thread_times", iter(readings).__next__)
    monkeypatch.setattr(spinning, "_POLL_SECONDS", 0)
    contention = spinning._iter_contention(threading.Event())
    assert [next(contention), next(contention)] == [False, True]


def test_the_times_of_this_thread_are_read():
    running, _ = spinning._read_thread_times()[str(threading.get_native_id())]
    assert running / 1e9 == pytest.approx(time.thread_time(), abs=0.1)


def test_nested_blocks_share_one_watcher_which_ends_with_them():
    before = set(threading.enumerate())
    with spinning.limit_spinning(), spinning.limit_spinning():
        assert len(set(threading.enumerate()) - before) == 1
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize(("name", "value"), [("GOMP_SPINCOUNT", "5000"), ("OMP_WAIT_POLICY", "active")])
def test_the_users_way_of_waiting_wins(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    before = set(threading.enumerate())
    with spinning.limit_spinning():
        assert not set(threading.enumerate()) - before
