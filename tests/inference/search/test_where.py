"""`--where` selects the videos that a user means, before the nearest are taken."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vclcli
from vclcli.inference.search.flat import build_flat_index
from vclcli.inference.search.gallery import ArrayGallery, FaissGallery
from vclcli.inference.search.ivf import IvfIndex
from vclcli.inference.search.knn import l2_normalize
from vclcli.inference.search.where import FIELDS, Condition, Where

VIDEOS = [
    ("2024/cam1/a.mp4", "Dog", "train"),
    ("2024/cam10/b.MOV", "dog walk", "val"),
    ("2025/cam1/clip [1].mp4", "Cafe\u0301", "test"),
    ("2025/cam2/clip 1.mp4", "", "test"),
]


def select(*conditions):
    root = Path.cwd() / "cameras"
    names, labels, splits = zip(*VIDEOS, strict=True)
    paths = [str(root / name) for name in names]
    return np.flatnonzero(Where.parse(conditions).select(paths, labels, splits, str(root))).tolist()


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["path=2024/*"], [0, 1]),
        (["path=cam1"], [0, 2]),
        (["PATH = CAM1/"], [0, 2]),
        (["path=cam1*"], [0, 1, 2]),
        (["path=c*s"], []),
        (["path=*/cam2/*"], [3]),
        (["path=./cameras/2025"], [2, 3]),
        (["path=cameras"], [0, 1, 2, 3]),
        (["path=*.mov"], [1]),
        (["path=a"], [0]),
        (["path=clip [1].mp4"], [2]),
        (["path=202[45]/cam?"], [0, 2, 3]),
        (["label=dog"], [0]),
        (["label=='dog*'"], [0, 1]),
        (["label=café", "label=dog"], [0, 2]),
        (["label="], [3]),
        (["label!=", "label!=dog"], [1, 2]),
        (["split=validation"], [1]),
        (["split=test", "path=cam1"], [2]),
        (["path=2024", "path!=cam10"], [0]),
    ],
)
def test_patterns_as_users_type_them(conditions, rows):
    if rows:
        assert select(*conditions) == rows
    else:
        with pytest.raises(vclcli.UsageError, match=r"no video matches\. The paths are: 2024/\*, 2025/\*"):
            select(*conditions)


@given(
    st.sampled_from(FIELDS), st.booleans(), st.text("ab=!*[]/ .", min_size=1).map(lambda text: f"x{text}x")
)
def test_a_condition_is_read_back_from_its_text(field, excludes, pattern):
    condition = Condition(field, excludes, pattern)
    assert Where.parse(str(condition)).conditions == (condition,)


@given(st.sampled_from(["", "path=", "label!="]), st.text("pa=!*?[]/\\~.'-\n"))
def test_any_text_selects_videos_or_is_refused_clearly(start, text):
    try:
        assert select(start + text)
    except vclcli.UsageError as error:
        assert str(error).startswith("--where")  # noqa: PT017


@pytest.mark.parametrize("kind", ["flat", "ivf", "array"])
def test_every_gallery_finds_k_among_a_few(kind):
    vectors = l2_normalize(np.random.default_rng(0).normal(size=(900, 8)).astype(np.float32))
    gallery = ArrayGallery(vectors, np.arange(900))
    if kind != "array":
        index = build_flat_index(vectors) if kind == "flat" else IvfIndex.build(vectors).faiss_index
        gallery = FaissGallery(index, None)
    gallery.remove(np.arange(5))
    ids = np.arange(7, 800, 100)
    scores = vectors[:20] @ vectors[ids].T
    assert gallery.search_among(vectors[:20], 5, ids).scores == pytest.approx(
        -np.sort(-scores)[:, :5], abs=0.02
    )
    assert (np.sort(gallery.search_among(vectors[:20], 50, ids).ids) == ids).all()


def test_the_command_filters_before_it_takes_the_nearest(vcl, library, data, run):
    on = ("retrieve", "--data", data, "--checkpoint", run)
    search = (*on, "--query", library / "train/cat/cat0.mp4", "--json")
    everything = vcl(*search, "--k", 20).rows
    found = vcl(*search, "--where", "label=DOG", "--where", "path!=test", "--k", 3).rows
    assert [row["path"] for row in found] == [
        row["path"] for row in everything if "train/dog/" in row["path"]
    ][:3]
    assert [row["rank"] for row in found] == [1, 2, 3]

    vcl(*search, "--where", "lable=dog").assert_fails(2, "Did you mean 'label'", "label, path, split")
    vcl(*search, "--where", "dog").assert_fails(2, "FIELD=PATTERN")
    vcl(*search, "--where", "label=bird").assert_fails(2, "The labels are: cat, dog.")
    vcl(*search, "--where", "label=cat", "--where", "path=dog").assert_fails(2, "no video matches them all")
    vcl(*on, "--where", "label=cat").assert_fails(2, "not recall")


def test_a_filter_follows_added_and_removed_videos(library, data, run):
    query, removed = library / "train/cat/cat0.mp4", library / "test/dog/dog4.mp4"
    with vclcli.Searcher(vclcli.load(run), data) as searcher:

        def find():
            return sorted(
                (Path(each.path).stem, each.split) for each in searcher.query(query, where="path=test/dog")
            )

        assert find() == [("dog4", "test"), ("dog5", "test")]
        searcher.remove(removed)
        assert find() == [("dog5", "test")]
        searcher.add(removed)
        assert find() == [("dog4", ""), ("dog5", "test")]
