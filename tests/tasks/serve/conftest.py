import itertools

import numpy as np
import pytest

import vclcli
from tests.kit import videos
from tests.kit.server import run_server
from vclcli.tasks.serve.serve import open_library


def make_tinted_frames(tint, seed, count):
    """Nearly flat, so that even a random model tells the tints apart."""
    for frame in videos.make_blob_frames(seed, count):
        yield ((200 + frame / 5) * videos.TINTS[tint]).astype(np.uint8)


@pytest.fixture(scope="package")
def footage(tmp_path_factory):
    """Three clips of each tint, of which the third is a test video, and one long recording.

    That is in a codec which no browser plays. It is green, except that it is red from 30 to 40 seconds.
    """
    root = tmp_path_factory.mktemp("footage")
    for seed, (tint, number) in enumerate(itertools.product(videos.TINTS, range(3))):
        path = root / ("test" if number == 2 else "train") / f"{tint}{number}.mp4"
        videos.write_video(path, make_tinted_frames(tint, seed, 10), rate=5)
    parts = [("green", 150), ("red", 50), ("green", 100)]
    frames = itertools.chain(*(make_tinted_frames(tint, 20, count) for tint, count in parts))
    videos.write_video(root / "train/<b>hall.mkv", frames, rate=5, codec="ffv1")
    return root


@pytest.fixture(scope="package")
def _shelf(footage, hf_folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCL_HOME", str(home))
        model = vclcli.load(weights=hf_folder("siglip"), device="cpu")
        with open_library(model, footage, home / "labels.csv") as library:
            patch.undo()
            with run_server(library) as client:
                yield library, client


@pytest.fixture
def served(_shelf):
    """The footage, opened with a model that knows words and photos. It has no labels."""
    _shelf[0].labels.path.unlink(missing_ok=True)
    return _shelf[0]


@pytest.fixture
def client(_shelf, served):
    return _shelf[1]
