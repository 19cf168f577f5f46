import io
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on an ignored Ctrl-C
pytest.register_assert_rewrite("tests.kit")

import vclcli  # noqa: E402
from tests.kit import videos  # noqa: E402
from tests.kit.commands import BY_COLOUR, TINY, Outcome  # noqa: E402
from vclcli.cli.main import main  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_workspace(tmp_path, monkeypatch):
    monkeypatch.delenv("VCL_HOME", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def vcl(monkeypatch, capsys):
    """`vcl("prepare", folder)` runs the command line in this process."""

    def run(*words, stdin=b""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["vcl", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("VCL_TEST_DATA"):
        pytest.skip("VCL_TEST_DATA does not name the folder of real videos")
    return Path(os.environ["VCL_TEST_DATA"])


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Two classes, each of four training videos and two test videos. Not to be changed."""
    root = tmp_path_factory.mktemp("library")
    sides = ["train"] * 4 + ["test"] * 2
    names = [f"{side}/{label}/{label}{n}.mp4" for label in ("cat", "dog") for n, side in enumerate(sides)]
    for seed, name in enumerate(names):
        videos.write(root / name, videos.footage(seed))
    return root


@pytest.fixture(scope="session")
def data(library, tmp_path_factory):
    return vclcli.prepare(library, tmp_path_factory.mktemp("data")).data


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    return vclcli.pretrain("quick", data, tmp_path_factory.mktemp("run"), settings=TINY, steps=20).run


@pytest.fixture(scope="session")
def twenty(tmp_path_factory):
    """Twenty prepared videos of 3 seconds: ten takes, each filmed by two cameras."""
    root = tmp_path_factory.mktemp("takes")
    rows = ["path,group"]
    for number in range(20):
        videos.write(root / f"{number:02}.mp4", videos.footage(number, 75, motion=number // 2))
        rows.append(f"{number:02}.mp4,take{number // 2}")
    (root / "list.csv").write_text("\n".join(rows))
    return vclcli.prepare(root / "list.csv", tmp_path_factory.mktemp("twenty")).data


@pytest.fixture(scope="session")
def tints(tmp_path_factory):
    """Uneven classes: 6 red, 4 green and 2 blue training videos, and 3, 2 and 1 test videos."""
    root = tmp_path_factory.mktemp("tints")
    sizes = {"red": 3, "green": 2, "blue": 1}
    names = [(side, tint) for tint, size in sizes.items() for side in ["train", "train", "test"] * size]
    for seed, (side, tint) in enumerate(names):
        videos.write(root / side / tint / f"{seed}.mp4", videos.tinted(tint, seed))
    return vclcli.prepare(root, tmp_path_factory.mktemp("tinted")).data


@pytest.fixture(scope="session")
def classifier(tints, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier")
    return vclcli.finetune(tints, out=out, from_scratch=True, settings=TINY | BY_COLOUR, steps=100)
