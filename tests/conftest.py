import functools
import io
import itertools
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
from tests.kit.commands import COLOUR_SETTINGS, TINY, CliResult  # noqa: E402
from tests.kit.sounds import PITCHES, AudioStream, tone  # noqa: E402
from vclcli.cli.main import main  # noqa: E402

pytest_plugins = ["tests.kit.speed"]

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
        return CliResult(ended.value.code or 0, *capsys.readouterr())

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
        videos.write_video(root / name, videos.make_blob_frames(seed))
    return root


@pytest.fixture(scope="session")
def data(library, tmp_path_factory):
    return vclcli.prepare(library, tmp_path_factory.mktemp("data")).data


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    return vclcli.pretrain("quick", data, tmp_path_factory.mktemp("run"), settings=TINY, steps=20).run


@pytest.fixture(scope="session")
def twenty(tmp_path_factory):
    """Videos of 3 seconds: ten takes, each filmed by two cameras. Most have sound, and most a caption."""
    root = tmp_path_factory.mktemp("takes")
    rows = ["path,group,caption"]
    for number in range(20):
        sound = AudioStream(tone(200 + 70 * number, 3)) if number % 10 else None
        videos.write_video(
            root / f"{number:02}.mp4", videos.make_blob_frames(number, 75, motion=number // 2), sound=sound
        )
        rows.append(f"{number:02}.mp4,take{number // 2}," + f"scene number {number}" * (number % 7 > 0))
    (root / "list.csv").write_text("\n".join(rows))
    return vclcli.prepare(root / "list.csv", tmp_path_factory.mktemp("twenty")).data


@pytest.fixture(scope="session")
def needs(tmp_path_factory):
    """`needs(recipe)` gives the settings without which it does not start."""
    import timm
    import torch

    path = tmp_path_factory.mktemp("image") / "model.pth"
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), path)
    return lambda name: (
        {"weights": str(path), "image_model": "test_resnet"} if name in ("adapt", "distill") else {}
    )


@pytest.fixture(scope="session")
def tints(tmp_path_factory):
    """Uneven classes: 6 red, 4 green and 2 blue training videos, and 3, 2 and 1 test videos."""
    root = tmp_path_factory.mktemp("tints")
    sizes = {"red": 3, "green": 2, "blue": 1}
    names = [(side, tint) for tint, size in sizes.items() for side in ["train", "train", "test"] * size]
    for seed, (side, tint) in enumerate(names):
        videos.write_video(root / side / tint / f"{seed}.mp4", videos.make_tinted_frames(tint, seed))
    return vclcli.prepare(root, tmp_path_factory.mktemp("tinted")).data


@pytest.fixture(scope="session")
def classifier(tints, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier")
    return vclcli.finetune(tints, out=out, from_scratch=True, settings=TINY | COLOUR_SETTINGS, steps=100)


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """Three tints, each with its own pitch and words: 6 training videos and 1 test video of each."""
    root, rows = tmp_path_factory.mktemp("voices"), ["path,split,caption"]
    for seed, (split, tint) in enumerate(itertools.product(["train"] * 6 + ["test"], PITCHES)):
        sound = AudioStream(tone(PITCHES[tint] + seed, 1))
        videos.write_video(root / f"{tint}{seed}.mp4", videos.make_tinted_frames(tint, seed), sound=sound)
        rows.append(f"{tint}{seed}.mp4,{split},something {tint}")
    (root / "list.csv").write_text("\n".join(rows))
    return vclcli.prepare(root / "list.csv", tmp_path_factory.mktemp("voiced")).data


@pytest.fixture(scope="session")
def hf_folder(tmp_path_factory):
    """`hf_folder(family)` gives the folder of a tiny random model. Not to be changed."""
    from tests.kit import hf_models

    return functools.cache(lambda family: hf_models.save(family, tmp_path_factory.mktemp(family)))
