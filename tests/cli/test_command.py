import inspect
import os
import pty
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

import vclcli
from tests.kit import commands
from tests.kit.commands import TINY_FLAGS
from vclcli.cli.main import app

ROOT = Path(__file__).parents[2]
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
    helped = vcl(verb, "--help").out
    assert "--json" in helped
    assert f"Example: vcl {verb}" in helped
    function = getattr(vclcli, verb)
    assert inspect.get_annotations(function).keys() == {*inspect.signature(function).parameters, "return"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", "prepare pretrain predict"),
        ("pretrain sim", "simclr simsiam"),
        ("embed --chec", "--checkpoint"),
    ],
)
def test_a_shell_completes_verbs_recipes_and_flags(typed, offered):
    asked = {
        "_VCL_COMPLETE": "complete_bash",
        "COMP_WORDS": f"vcl {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert commands.finish(commands.start(env=os.environ | asked)).out.split() == offered.split()


def test_the_three_lines_work_from_a_wheel(tmp_path, library):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("installed")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}

    def vcl(*words):
        return commands.finish(commands.start(*words, env=environment))

    assert str(tmp_path / "installed") in subprocess.check_output(
        [sys.executable, "-c", "import vclcli; print(vclcli.__file__)"], env=environment, text=True
    )
    assert "Prepared 12 videos" in vcl("prepare", library).out
    trained = vcl("pretrain", "quick", "--steps", 2, *TINY_FLAGS)
    assert "Trained 2 steps" in trained.out
    assert "\x1b" not in trained.err  # there is no terminal
    scored = vcl("retrieve", "--k", 1, 5, 10, 20, "--html", "page.html")
    assert scored.out.splitlines()[1].split() == ["R@1", "R@5", "R@10", "R@20"]
    assert f"Run: {tmp_path}/vcl-work/runs/quick" in scored.err


def test_vcl_home_moves_the_workspace(vcl, tmp_path, library, monkeypatch):
    monkeypatch.setenv("VCL_HOME", str(tmp_path / "home"))
    assert vcl("prepare", library, "--json").json["data"] == str(tmp_path / "home/data" / library.name)


def test_a_terminal_shows_the_loss_and_the_time_left(data):
    ours, theirs = pty.openpty()
    words = ("pretrain", "--data", data, "--steps", 5, *TINY_FLAGS)
    process = commands.start(*words, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while part := terminal.read(4096):
            screen += part
    assert commands.finish(process).code == 0
    assert b"step 5, loss " in screen
    assert b" left" in screen


def test_a_closed_pipe_ends_quietly(data):
    reading, writing = os.pipe()
    os.close(reading)
    ended = commands.finish(commands.start("info", data, "--sheet", "a.png", stdout=writing))
    os.close(writing)
    assert (ended.code, ended.err) == (0, "")
