"""Runs the real command line, in this process or in its own."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

import vclcli

VCL = [sys.executable, "-m", "vclcli"]
# A run of a moment: tests of training want the mechanics, not a good model.
TINY = {"size": 24, "read_size": 32, "frames": 4, "batch_size": 4, "test_clips": 2, "device": "cpu"}
TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
PRETRAINING = [recipe.name for recipe in vclcli.recipes() if recipe.verb == "pretrain"]
BY_COLOUR = {"view": "rgb", "grey_chance": 0, "jitter_chance": 0, "dropout": 0, "batch_size": 12}


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        (row,) = self.rows
        return row

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def fails(self, code, *phrases):
        """One clear message, and no result."""
        assert (self.code, self.out) == (code, ""), self.err
        assert self.err.count("Error: ") == 1, self.err
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert str(phrase) in self.err


def start(*words, **options):
    """In a process group of its own, as a shell would."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*VCL, *map(str, words)], text=True, start_new_session=True, **pipes | options)


def finish(process):
    out, err = process.communicate(timeout=300)
    return Outcome(process.returncode, out or "", err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def children(process):
    """Without the resource trackers, which Python starts beside them."""
    family = psutil.Process(process.pid).children(recursive=True)
    return [each for each in family if "resource_tracker" not in " ".join(each.cmdline())]


def assert_all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert processes
    wait_for(lambda: all(map(ended, processes)), 20)
