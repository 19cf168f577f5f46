import shlex
import shutil
from itertools import chain, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vclcli
from tests.kit import hf_models, videos
from vclcli.inference.timelines.segments import segment_timeline
from vclcli.inference.zero_shot import to_words


def test_files_and_stdin_get_labels_and_a_bad_one_is_skipped(vcl, tmp_path, classifier):
    for seed, tint in enumerate(videos.TINTS, 100):
        videos.write_video(tmp_path / f"[{tint}].mp4", videos.make_tinted_frames(tint, seed))
    (tmp_path / "bad.mp4").write_text("no video")
    stdin = b"[green].mp4\r\nbad.mp4\r\n[blue].mp4\r\n"
    outcome = vcl("predict", "[red].mp4", "-", "--checkpoint", classifier.run, "--json", stdin=stdin)
    assert {row["path"]: row["label"] for row in outcome.rows} == {f"[{t}].mp4": t for t in videos.TINTS}
    assert "bad.mp4" in outcome.stderr
    ranked = vclcli.predict("[red].mp4", classifier.run, k=5)
    assert [row.rank for row in ranked] == [1, 2, 3]
    assert ranked[0].score > 50 > ranked[1].score >= ranked[2].score
    assert sum(row.score for row in ranked) == pytest.approx(100, abs=0.02)


def test_long_footage_gets_a_timeline(vcl, tmp_path, classifier):
    parts = [("red", 12), ("blue", 4), ("green", 20)]
    frames = chain.from_iterable(videos.make_tinted_frames(tint, 200, 5 * seconds) for tint, seconds in parts)
    video = videos.write_video(tmp_path / "long.mp4", frames, rate=5)
    rows = vclcli.predict(video, classifier.run)
    assert [(row.start, row.end, row.label) for row in rows] == [
        (0, 12, "red"),
        (12, 16, "blue"),
        (16, 36, "green"),
    ]
    heading, whole = vcl("predict", video, "--checkpoint", classifier.run, "--window", 0).stdout.splitlines()
    assert heading.split() == ["Video", "Time", "(min:s)", "Class", "Probability"]
    assert whole.split()[:3] == ["long.mp4", "0:00.0-0:36.0", "green"]


def test_a_run_without_classes_is_refused(vcl, library, run):
    vcl("predict", library, "--checkpoint", run).assert_fails(2, run, "vcl finetune")


@pytest.mark.parametrize(("middle", "count"), [(0.45, 1), (0.05, 3)])
def test_an_uncertain_window_follows_its_neighbours_and_a_confident_one_stands(middle, count):
    first = np.array([0.9, 0.9, middle, 0.9, 0.9])
    assert len(segment_timeline(np.stack([first, 1 - first], axis=1))) == count


@given(st.integers(1, 40), st.integers(0, 999))
def test_segments_cover_every_window_once(windows, seed):
    found = segment_timeline(np.random.default_rng(seed).dirichlet([0.3] * 3, windows))
    assert (found[0].start, found[-1].stop) == (0, windows)
    assert all(a.start < a.stop == b.start < b.stop for a, b in pairwise(found))


def compute_expected_probabilities(folder, video, phrases):
    """By the library's own vectors, for the sentence that the manual says a class gets."""
    library, processor = hf_models.build("siglip")
    clips = vclcli.load(weights=folder, settings={"precision": "fp32"}).clips(video)
    vector = hf_models.embed_in_library(library, processor, clips)
    sentences = [f"a video of {phrase}." for phrase in phrases]
    tokens = hf_models.build_tokenizer()(sentences, padding="max_length", max_length=12, return_tensors="pt")
    texts = library.get_text_features(tokens["input_ids"]).pooler_output.detach().numpy()
    logits = library.logit_scale.exp().item() * texts @ vector / np.linalg.norm(texts, axis=1)
    return 100 * np.exp(logits) / np.exp(logits).sum()


def test_classes_by_name_need_no_training_and_share_the_index_of_a_search(vcl, tmp_path, hf_folder):
    for seed, tint in enumerate(videos.TINTS):
        videos.write_video(tmp_path / f"clips/{tint}/{seed}.mp4", videos.make_tinted_frames(tint, seed))
    weights = ["--weights", hf_folder("siglip"), "--set", "precision=fp32", "--json"]
    assert "Indexing 3" in vcl("retrieve", "--data", "clips", "--text", "a dog", *weights).stderr
    flags = ["--classes", "RedDog", "--classes", "a blue dog", "green", "-k", 3, *weights]
    outcome = vcl("predict", "clips", *flags)
    assert "Indexing" not in outcome.stderr
    assert len(outcome.rows) == 9

    video = tmp_path / "clips/green/1.mp4"
    expected = compute_expected_probabilities(hf_folder("siglip"), video, ["red dog", "a blue dog", "green"])
    assert np.ptp(expected) > 5
    for inputs in (["clips", "--where", "label=green"], [video], ["--where", "path=1", "clips/red", video]):
        rows = vcl("predict", *inputs, *flags).rows
        assert {(row["path"], row["start"], row["end"]) for row in rows} == {(str(video), 0, 1)}
        scores = {row["label"]: row["score"] for row in rows}
        assert [scores[name] for name in ("RedDog", "a blue dog", "green")] == pytest.approx(
            expected, abs=0.1
        )


def test_classes_by_name_give_a_timeline(tmp_path, hf_folder):
    colours = {"red": (255, 0, 0), "blue": (0, 0, 255)}
    frames = [np.full((48, 64, 3), colours[name], np.uint8) for name in ["red"] * 100 + ["blue"] * 100]
    video = videos.write_video(tmp_path / "long/video.mp4", frames, rate=5)
    options = {"weights": hf_folder("siglip"), "classes": "red, green, blue, dog"}
    halves = []
    for half in (frames[:5], frames[-5:]):
        (row,) = vclcli.predict(videos.write_video(tmp_path / "half.mp4", half), **options)
        halves.append(row.label)
    assert halves[0] != halves[1]
    for source, window in [(video, None), (video.parent, None), (video.parent, 4)]:
        rows = vclcli.predict(source, window=window, **options)
        assert [(row.start, row.end, row.label) for row in rows] == [(0, 20, halves[0]), (20, 40, halves[1])]
    assert [(row.start, row.end) for row in vclcli.predict(video.parent, window=0, **options)] == [(0, 40)]


def test_where_filters_what_a_classifier_is_given(vcl, library, classifier):
    flags = ["--where", "split=test", "--where", "label!=cat", "--checkpoint", classifier.run, "--json"]
    paths = [row["path"] for row in vcl("predict", library, *flags).rows]
    assert paths == [str(library / f"test/dog/dog{number}.mp4") for number in (4, 5)]


def test_wrong_classes_are_refused(vcl, library, hf_folder):
    def predict(family, *flags):
        return vcl("predict", library, "--weights", hf_folder(family), *flags)

    predict("siglip").assert_fails(2, "--classes cooking")
    predict("siglip", "--classes", "dog", "Dog").assert_fails(2, "two or more --classes")
    predict("siglip", "--classes", "dog", " ").assert_fails(2, "is empty")
    predict("dinov2", "--classes", "dog", "cat").assert_fails(2, "has not learned from text", "siglip2")


@pytest.mark.parametrize(
    ("words", "added"),
    [
        (["retrieve", "--data", "my videos", "--text", "a dog"], ""),
        (["retrieve", "--data", "my videos", "--query", "photo.jpg"], ""),
        (["predict", "my videos", "--classes", "a", "b"], ""),
        (["predict", "my videos"], " --classes NAME --classes OTHER"),
    ],
)
def test_with_no_suitable_run_the_command_is_printed_with_a_model(vcl, tmp_path, run, words, added):
    shutil.copytree(run, tmp_path / "vcl-work/runs/quick")
    Image.new("RGB", (8, 8)).save("photo.jpg")
    command = f"{shlex.join(['vcl', *words])} --weights hf:google/siglip2-base-patch16-224{added}\n"
    vcl(*words).assert_fails(2, command, "1.5 GB")


@pytest.mark.parametrize(
    ("name", "words"),
    [("WalkingWithDog", "Walking With Dog"), ("push_ups", "push ups"), ("a YouTube clip", "a YouTube clip")],
)
def test_a_folder_s_name_becomes_words(name, words):
    assert to_words(name) == words
