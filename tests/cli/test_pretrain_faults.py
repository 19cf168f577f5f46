"""However `pretrain` is stopped, it resumes to the weights of an unbroken run."""

import json
import os
import signal

import pytest
import torch

import vclcli
from tests.kit import commands
from tests.kit.commands import TINY, TINY_FLAGS

STEPS = 60
STREAMING = ("--set", "memory_gb=0", "--set", "workers=2")


def command(data, out):
    return ("pretrain", "--data", data, "--out", out, "--steps", STEPS, *TINY_FLAGS, "--json")


def outcome(run):
    steps = [json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    return torch.load(run / "checkpoint.pt", weights_only=True)["weights"], steps


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    return vclcli.pretrain(None, data, tmp_path_factory.mktemp("unbroken"), settings=TINY, steps=STEPS).run


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, -15)]
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(vcl, tmp_path, data, unbroken, sent, code):
    process = commands.start_vcl(*command(data, "run"), *STREAMING, "--set", "save_seconds=0")
    commands.wait_for((tmp_path / "run/checkpoint.pt").exists)
    workers = commands.list_child_processes(process)
    process.kill() if sent == signal.SIGKILL else os.killpg(process.pid, sent)
    ended = commands.wait_for_result(process)
    assert ended.exit_code == code
    assert "Traceback" not in ended.stderr
    assert ("--resume" in ended.stderr) == (sent != signal.SIGKILL)
    commands.assert_all_exit(workers)

    resumed = vcl(*command(data, "run"), "--resume", "--set", "save_seconds=15")
    assert "Resuming at step" in resumed.stderr
    torch.testing.assert_close(outcome(tmp_path / "run"), outcome(unbroken), atol=0, rtol=0)
    assert not list(tmp_path.glob("run/.*partial"))


def test_a_loader_worker_that_is_killed_ends_the_run_with_a_message(tmp_path, data):
    words = (*command(data, "run"), *STREAMING, "--set", "save_seconds=0.1", "--steps", 100_000)
    process = commands.start_vcl(*words)
    commands.wait_for((tmp_path / "run/checkpoint.pt").exists)
    workers = commands.list_child_processes(process)
    workers[-1].kill()
    commands.wait_for_result(process).assert_fails(1, "loader worker", "--resume")
    commands.assert_all_exit(workers)
