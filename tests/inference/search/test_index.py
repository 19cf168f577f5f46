"""Stored indexes are reused whenever their vectors are still right, in either format."""

import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import faiss
import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import TINY
from tests.kit.frozen import list_frame_model_flags
from tests.release.make import QUERY
from vclcli.inference.search import index
from vclcli.inference.search.ivf import IvfIndex

ARCHIVE = Path(__file__).parents[2] / "release/0.1.0.tar.xz"


@pytest.fixture
def release(tmp_path):
    """Unpacks the files of the release, and renames its indexes after the place where their set lies."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    place = hashlib.sha256(os.fsencode(tmp_path / "data/checkpoint.pt")).hexdigest()[:8]
    for path in list(tmp_path.glob("*/indexes/*.npz")):
        path.rename(path.with_name(path.name.replace("66af37ad", place)))
    return json.loads(Path("expected.json").read_text())


def read_arrays(path):
    with np.load(path) as arrays:
        return dict(arrays)


def file_under_name(data):
    """Gives the workspace's only index the name that vcl 0.1 gave to one of the weights `model.pth`."""
    (path,) = Path("vcl-work/indexes").iterdir()
    place = hashlib.sha256(os.fsencode(data / "model.pth")).hexdigest()[:8]
    return path.rename(path.with_name(f"{data.name}-{place}.npz"))


def test_the_indexes_of_the_release_are_reused_and_rewritten(release):
    shutil.rmtree("data/store")  # Nothing can be embedded without it.
    for _ in ("in format 1", "in format 2"):
        assert vclcli.embed("data", "finished").vectors[:, ::8].tolist() == release["index"]
        found = vclcli.search(data="data", checkpoint="sound", audio="low.wav", k=8)
        assert {Path(each.path).name: each.score for each in found} == pytest.approx(
            release["heard"], abs=0.005
        )
        assert [read_arrays(path)["format"] for path in Path().glob("*/indexes/*.npz")] == [2, 2]


def test_an_index_of_the_release_is_not_used_for_other_weights(vcl, release):
    shutil.copytree("finished/indexes", "unfinished/indexes")
    assert "Indexing 8 samples" in vcl("embed", "--data", "data", "--checkpoint", "unfinished").stderr


def test_an_approximate_index_in_format_1_is_reused(vcl, monkeypatch, release):
    monkeypatch.setattr(index, "MAX_EXACT_SAMPLES", 1)
    (path,) = Path("finished/indexes").iterdir()
    stored = read_arrays(path)
    faiss.write_index(IvfIndex.build(stored["vectors"]).faiss_index, str(path.with_suffix(".faiss")))
    fingerprint = hashlib.sha256(b" ".join(stored["keys"])).hexdigest()[:24]
    description = {"format": 1, "of": f"{stored['model']}{fingerprint}", "recall": 12.3}
    path.with_suffix(".json").write_text(json.dumps(description))

    command = ("retrieve", "--data", "data", "--checkpoint", "finished", "--query", QUERY, "--k", 1, "--json")
    exact = vcl(*command, "--exact")
    approximate = vcl(*command)
    assert "recall@10 of 12.3%" in approximate.stderr
    assert approximate.json["path"] == exact.json["path"]
    assert json.loads(path.with_suffix(".json").read_text())["format"] == 2


@pytest.mark.parametrize("same_vectors", [True, False])
def test_an_index_in_format_1_of_named_weights_is_spot_checked(vcl, data, needs, same_vectors):
    settings = ("backbone=late_fusion", "image_model=test_resnet", "size=32", "frames=2", "view=rgb")
    command = ["embed", "--data", data, "--weights", needs("adapt")["weights"]]
    command += [word for setting in settings for word in ("--set", setting)]
    assert "Indexing 12 samples" in vcl(*command).stderr
    path = file_under_name(data)
    stored = read_arrays(path) | {"format": 1, "model": "of the whole recipe"}
    if not same_vectors:
        stored["vectors"] = np.roll(stored["vectors"], 1, axis=1)
    np.savez(path, **stored)
    assert ("Indexing" not in vcl(*command).stderr) == same_vectors
    assert read_arrays(path)["format"] == 2


def test_only_a_key_that_shapes_vectors_voids_an_index(vcl, data, run):
    shutil.copytree(run, "run", ignore=shutil.ignore_patterns("indexes"))

    def embeds_again_with(**changes):
        stored = torch.load("run/checkpoint.pt")
        stored["recipe"] |= changes
        torch.save(stored, "run/checkpoint.pt")
        return "Indexing" in vcl("embed", "--data", data, "--checkpoint", "run").stderr

    assert embeds_again_with()
    assert not embeds_again_with(workers=3, learning_rate=0.5, batch_size=TINY["batch_size"] + 2)
    assert embeds_again_with(test_clips=1)


def test_an_index_that_is_filed_under_the_name_of_its_weights_is_kept(vcl, data, needs):
    def embeds_again(**changes):
        return "Indexing" in vcl("embed", "--data", data, *list_frame_model_flags(needs, **changes)).stderr

    assert embeds_again()
    file_under_name(data)
    assert [embeds_again(), embeds_again(test_clips=1), embeds_again()] == [False, True, False]
