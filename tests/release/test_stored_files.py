"""What users stored with a release opens whole. `make.py` made these files, with that release."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import av
import numpy as np
import pytest
import torch

import vclcli
from tests.kit import stored
from tests.release.make import QUERY
from tests.release.weights import RECIPES_WITH_VECTORS, with_made_up_weights
from vclcli.data.build.decoder_pool import DecoderPool
from vclcli.data.build.decoder_process import DecodeResult
from vclcli.data.build.writer import write_entry
from vclcli.media import encoder, transcode
from vclcli.training.checkpoint import Checkpoint

ARCHIVE = Path(__file__).with_name("0.1.0.tar.xz")
TEST_VIDEOS = {"blue/blue3.mp4", "red/red0.mp4"}
RELEASE_ENCODER_OPTIONS = {
    "preset": "veryfast",
    "tune": "fastdecode",
    "crf": "21",
    "x264-params": "keyint=8:scenecut=0:bframes=0:ref=1:cpu-independent=1",
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def expected(unpacked, tmp_path):
    """Lays the files out in the current folder, and gives what the release got from them."""
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture(scope="module")
def recipes(unpacked):
    return json.loads((unpacked / "recipes.json").read_text())


def assert_same_direction(found, wanted):
    """A CPU may round a sum differently, and an FFmpeg other than the release's a pixel too."""
    found, wanted = (np.atleast_2d(each) for each in (found, wanted))
    cosines = (found * wanted).sum(axis=1) / np.linalg.norm(found, axis=1) / np.linalg.norm(wanted, axis=1)
    assert cosines.min() > (0.9999 if av.__version__.startswith("18.") else 0.9995)


@pytest.fixture
def release_encoder(monkeypatch):
    """Encodes queries as the release did, in this process, so that a model is given the same pixels."""

    def run(_, jobs, in_order):
        for job in jobs:
            file = io.BytesIO()
            write_entry(job.source, file, job.settings, lambda: None)
            yield DecodeResult(job, content=file.getvalue())

    monkeypatch.setattr(encoder, "ENCODER_OPTIONS", RELEASE_ENCODER_OPTIONS)
    monkeypatch.setattr(transcode, "encode_quickly", encoder.encode)
    monkeypatch.setattr(DecoderPool, "run", run)


@pytest.mark.parametrize("name", ["finished", "unfinished", "sound", "export"])
def test_todays_encoder_hardly_moves_a_vector(expected, name):
    assert vclcli.load(name).embed(QUERY) @ expected[name] > 0.999


@pytest.mark.parametrize("name", ["finished", "unfinished", "sound", "export"])
def test_a_model_gives_the_same_vector(expected, release_encoder, name):
    assert_same_direction(vclcli.load(name).embed(QUERY), expected[name])


def test_the_prepared_set_gives_the_same_vectors(expected):
    shutil.rmtree("finished/indexes")
    shutil.rmtree("videos")
    assert_same_direction(vclcli.embed("data", "finished").vectors[:, ::8], expected["index"])
    assert vclcli.info("data").classes == {label: {"train": 3, "test": 1} for label in ("blue", "red")}
    assert vclcli.retrieve("data", "finished").queries == 2


def test_the_prepared_set_is_brought_up_to_date_without_decoding(expected):
    before = stored.read_folder_bytes(Path("data/store"))
    result = vclcli.prepare("videos", "data")
    assert (result.decoded, result.unchanged, result.removed) == (0, 8, 0)
    assert stored.read_folder_bytes(Path("data/store")) == before
    tags = stored.read_labels_and_splits(result.data, "videos")
    assert {name for name, (_, split) in tags.items() if split == "test"} == TEST_VIDEOS


@pytest.mark.parametrize("name", ["classifier", "export"])
def test_the_classifier_names_the_same_classes(expected, name):
    found = [[row.label, row.score] for row in vclcli.predict(QUERY, name, k=2)]
    assert found == [[label, pytest.approx(score, abs=0.02)] for label, score in expected["predicted"]]


def test_the_run_with_sound_hears_the_same(expected):
    found = vclcli.search(data="data", checkpoint="sound", audio="low.wav", k=8)
    scores = {Path(match.path).name: match.score for match in found}
    assert scores == pytest.approx(expected["heard"], abs=0.005)


def test_the_unfinished_run_resumes_to_the_same_model(expected, release_encoder):
    assert not vclcli.info("unfinished").finished
    assert vclcli.pretrain("quick", "data", "unfinished", resume=True).steps == 4
    assert_same_direction(vclcli.load("unfinished").embed(QUERY), expected["resumed"])


def test_the_copied_recipe_means_the_same(expected):
    settings = vclcli.info(vclcli.pretrain("mine.yaml", "data", steps=1).run).settings
    # The recipe does not set `memory_gb`, whose default follows the machine and changes no result.
    assert (expected["copied recipe"] | {"memory_gb": None}).items() <= settings.items()


def test_the_weights_of_every_recipe_still_fit(recipes):
    assert len(recipes) == 35
    for name, described in recipes.items():
        shapes = described["shapes"].items()
        weights = {key: torch.zeros(()).expand(shape) for key, (_, *shape) in shapes}
        torch.save(described["fields"] | {"weights": weights, "optimizer": {}}, "run.pt")
        state = Checkpoint.load(Path("run.pt"))
        assert described["fields"]["recipe"].items() <= state.recipe.to_dict().items(), name
        state.load_method(8, torch.device("cpu"))  # it refuses a key or a shape that differs


@pytest.mark.parametrize("name", RECIPES_WITH_VECTORS)
def test_a_full_sized_network_gives_the_same_vector(expected, release_encoder, recipes, name):
    run = with_made_up_weights(recipes[name], Path("run.pt"))
    assert_same_direction(vclcli.load(run).embed(QUERY)[::8], recipes[name]["vector"])
