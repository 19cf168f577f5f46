"""The approximate index of a large set reports an honest recall, and follows changes to the set."""

import numpy as np
import pytest

import vclcli
from tests.kit import videos
from vclcli.inference.search import index
from vclcli.inference.search.ivf import IvfIndex
from vclcli.inference.search.knn import l2_normalize


def make_points(count, noise, seed=0):
    """Returns unit vectors around 40 centres, which depend on the seed."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((40, 32))
    return l2_normalize(centres[rng.integers(40, size=count)] + noise * rng.standard_normal((count, 32)))


def measure_recall(ivf, gallery, queries):
    truth = np.argsort(-queries @ gallery.T)[:, :10]
    _, found = ivf.faiss_index.search(queries, 10)
    return 100 * (found[:, :, None] == truth[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("noise", [0.3, 30], ids=["clustered", "uniform"])
def test_the_recall_that_is_shown_holds_for_new_queries_and_after_an_update(noise):
    gallery, added, queries = np.split(make_points(6300, noise), [5000, 6000])
    built = IvfIndex.build(gallery)
    assert measure_recall(built, gallery, queries) == pytest.approx(built.recall, abs=2)
    assert noise > 1 or built.recall > 95

    old_ids = np.concatenate([np.full(1000, -1), np.arange(4999, 499, -1)])
    changed = np.concatenate([added, gallery[:499:-1]])
    updated = built._replace(recall=0).update(changed, old_ids)
    assert updated.faiss_index.ntotal == 5500
    assert measure_recall(updated, changed, queries) == pytest.approx(updated.recall, abs=2)


@pytest.mark.parametrize(("num_kept", "num_added"), [(2000, 1500), (500, 0)], ids=["drifted", "shrunk"])
def test_an_index_whose_cells_do_not_fit_the_changed_set_is_given_up(num_kept, num_added):
    gallery = make_points(2000, 0.3)
    changed = np.concatenate([gallery[:num_kept], make_points(num_added, 30, seed=1)])
    old_ids = np.concatenate([np.arange(num_kept), np.full(num_added, -1)])
    assert IvfIndex.build(gallery).update(changed, old_ids) is None


def test_a_large_set_is_searched_approximately_and_grows_without_embedding_again(
    vcl, monkeypatch, tmp_path, run
):
    monkeypatch.setattr(index, "MAX_EXACT_SAMPLES", 20)
    videos.write_video(
        tmp_path / "videos/day.mp4", [frame for n in range(30) for frame in videos.make_blob_frames(n)]
    )
    videos.write_video(tmp_path / "query.mp4", videos.make_blob_frames(40))

    def search(query, *words):
        vclcli.prepare("videos", "data", segment=1)
        return vcl("retrieve", "--data", "data", "--checkpoint", run, "--query", query, "--json", *words)

    built, kept, exact = search("query.mp4"), search("query.mp4"), search("query.mp4", "--exact")
    assert "Compressing" in built.stderr
    assert "measured recall@10" in kept.stderr
    assert "Compressing" not in kept.stderr
    assert "recall" not in exact.stderr
    assert kept.rows[0]["start"] == exact.rows[0]["start"]

    videos.write_video(tmp_path / "videos/added.mp4", videos.make_blob_frames(40))
    grown = search("query.mp4")
    assert "Indexing 1 sample." in grown.stderr
    assert "Compressing" not in grown.stderr
    assert grown.rows[0]["path"].endswith("added.mp4")
    assert {row["path"] for row in search("videos/day.mp4").rows} == {str(tmp_path / "videos/added.mp4")}
    next(run.glob("indexes/data-*.faiss")).write_bytes(b"cut")
    rebuilt = search("query.mp4")
    assert "Compressing" in rebuilt.stderr
    assert rebuilt.rows[0]["path"] == grown.rows[0]["path"]
