"""Runs the real command line, in this process or in its own."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

import vclcli

VCL_COMMAND = [sys.executable, "-m", "vclcli"]
# A run of a moment: tests of training want the mechanics, not a good model.
TINY = {"size": 24, "read_size": 32, "frames": 4, "batch_size": 4, "test_clips": 2, "device": "cpu"}
TINY_FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]
IMAGE_RECIPES = ("moco-image", "simclr-image", "swav-image")  # They have only their papers' sizes.
# `ground` trains no encoder, and cannot be built without its pretrained models. It has tests of its own.
PRETRAIN_RECIPES = [
    recipe.name
    for recipe in vclcli.recipes()
    if recipe.verb == "pretrain" and recipe.name not in (*IMAGE_RECIPES, "ground")
]
OWN_RECIPES = ("quick", "motion", "moments", "sync", "adapt", "distill", "ground")  # They follow no paper.
COLOUR_SETTINGS = {"view": "rgb", "grey_chance": 0, "jitter_chance": 0, "dropout": 0, "batch_size": 12}


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        (row,) = self.rows
        return row

    @property
    def rows(self):
        assert self.exit_code == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    def assert_fails(self, code, *phrases):
        """One clear message, and no result."""
        assert (self.exit_code, self.stdout) == (code, ""), self.stderr
        assert self.stderr.count("Error: ") == 1, self.stderr
        assert "Traceback" not in self.stderr
        for phrase in phrases:
            assert str(phrase) in self.stderr


def start_vcl(*words, **options):
    """In a process group of its own, as a shell would."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [*VCL_COMMAND, *map(str, words)], text=True, start_new_session=True, **pipes | options
    )


def wait_for_result(process):
    out, err = process.communicate(timeout=300)
    return CliResult(process.returncode, out or "", err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def list_child_processes(process):
    """Without the resource trackers, which Python starts beside them."""
    family = psutil.Process(process.pid).children(recursive=True)
    return [each for each in family if "resource_tracker" not in " ".join(each.cmdline())]


def assert_all_exit(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert processes
    wait_for(lambda: all(map(ended, processes)), 20)
