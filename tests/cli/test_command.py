import inspect
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import vclcli
from tests.kit import commands
from tests.kit.commands import TINY_FLAGS
from vclcli.cli.main import app

VERBS = [command.callback.__name__ for command in app.registered_commands]


@pytest.mark.parametrize("words", [["--help"], ["retrieve", "--help"], ["recipes"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "vclcli", *words]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "av", "faiss", "pandas"}


@pytest.mark.parametrize("verb", VERBS)
def test_each_verb_is_also_a_typed_function(vcl, verb):
    helped = vcl(verb, "--help").stdout
    assert "--json" in helped
    assert f"Example: vcl {verb}" in helped
    function = getattr(vclcli, verb)
    assert inspect.get_annotations(function).keys() == {*inspect.signature(function).parameters, "return"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", "prepare pretrain predict"),
        ("pretrain sim", "simclr simclr-image simsiam"),
        ("embed --chec", "--checkpoint"),
    ],
)
def test_a_shell_completes_verbs_recipes_and_flags(typed, offered):
    asked = {
        "_VCL_COMPLETE": "complete_bash",
        "COMP_WORDS": f"vcl {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert (
        commands.wait_for_result(commands.start_vcl(env=os.environ | asked)).stdout.split() == offered.split()
    )


def test_vcl_home_moves_the_workspace(vcl, tmp_path, library, monkeypatch):
    monkeypatch.setenv("VCL_HOME", str(tmp_path / "home"))
    assert vcl("prepare", library, "--json").json["data"] == str(tmp_path / "home/data" / library.name)


def test_a_terminal_shows_the_loss_and_the_time_left(data):
    ours, theirs = pty.openpty()
    words = ("pretrain", "--data", data, "--steps", 5, *TINY_FLAGS)
    process = commands.start_vcl(*words, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while part := terminal.read(4096):
            screen += part
    assert commands.wait_for_result(process).exit_code == 0
    assert b"step 5, loss " in screen
    assert b" left" in screen


def test_a_closed_pipe_ends_quietly(data):
    reading, writing = os.pipe()
    os.close(reading)
    ended = commands.wait_for_result(commands.start_vcl("info", data, "--sheet", "a.png", stdout=writing))
    os.close(writing)
    assert (ended.exit_code, ended.stderr) == (0, "")


@pytest.mark.parametrize("command", ["retrieve", "retrieve --query a.mp4", "compare", "predict a.mp4"])
def test_k_has_a_limit(vcl, command):
    vcl(*command.split(), "--k", 10**20).assert_fails(2, "--k must be from 1 to 1,000,000")


def test_a_step_that_cannot_fit_is_refused_before_it_takes_the_memory(vcl, monkeypatch, data):
    monkeypatch.setattr("vclcli.training.memory.total_memory_bytes", lambda: 10**9)
    train = ("pretrain", "quick", "--data", data, "--device", "cpu", "--set")
    vcl(*train, "size=1024").assert_fails(2, "enlarged up to 512", "--size 1024")
    vcl(*train, "size=512").assert_fails(2, "16 clips of 9x512x512 needs at least", "chunk_clips")
