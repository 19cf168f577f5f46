import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import vclcli
from tests.kit import videos
from tests.kit.tracks import write_rows
from vclcli.support.files import lock_folder

STEPS = 6
COLOURS = [(250, 40, 40), (40, 250, 40), (40, 40, 250), (250, 250, 40)]


@pytest.fixture
def rows():
    """Writes `a.mp4` and `a.txt`, in which four coloured boxes cross, and returns the detections."""
    rng, frames, rows = np.random.default_rng(0), [], []
    for frame in range(40):
        image = np.full((64, 128, 3), 100, np.uint8)
        for index, colour in enumerate(COLOURS):
            left, top = (10 + 2 * frame if index % 2 else 90 - 2 * frame), 4 + 8 * index
            image[top : top + 30, left : left + 16] = colour
            rows.append((frame + 1, -1, *rng.normal([left, top, 16, 30], 0.3), rng.uniform(0.9, 1)))
        frames.append(image)
    videos.write_video(Path("a.mp4"), frames)
    write_rows("a.txt", rows)
    return rows


def learn(detections="a.txt", *, video="a.mp4", steps=STEPS, settings=None, **options):
    settings = {"batch_size": 8, "colour_share": 0, **(settings or {})}
    return vclcli.track(
        detections, video=video, learn=True, steps=steps, settings=settings, device="cpu", **options
    )


def read_checkpoint(run):
    return torch.load(Path(run, "checkpoint.pt"), weights_only=True)


@contextmanager
def ctrl_c_in_step(step):
    steps = count(1)

    def interrupt(*_):
        if next(steps) == step:
            signal.raise_signal(signal.SIGINT)

    with register_optimizer_step_post_hook(interrupt), pytest.raises(KeyboardInterrupt):
        yield


def test_the_demo_learns_to_switch_less_and_its_run_is_reused_without_truth(vcl, run):
    found = vcl("demo", "track", "--device", "cpu", "--json").json
    switches = {name: each["switches"] for name, each in found["scores"].items()}
    assert 2 * switches["appearance"] < switches["motion"] < switches["sort"]
    sequence = Path(found["sequence"])
    (sequence / "gt/gt.txt").unlink()
    again = vclcli.track(sequence, checkpoint=found["run"], device="cpu")
    assert again.out.read_text() == sequence.with_name("appearance.txt").read_text()
    vcl("track", sequence, "--checkpoint", run).assert_fails(2, "--learn")


@pytest.mark.parametrize("stop", [3, STEPS], ids=["in training", "before the cost weights are fitted"])
def test_a_resumed_run_ends_as_an_unbroken_one(vcl, rows, stop):
    unbroken = learn()
    with ctrl_c_in_step(stop):
        learn()
    stopped = unbroken.run.with_name("appearance-2")
    stored = read_checkpoint(stopped)
    assert (stored["step"], stored["finished"]) == (stop, stop == STEPS)
    vcl("track", "a.txt", "--video", "a.mp4", "--checkpoint", stopped).assert_fails(2, "--learn --resume")

    resumed = learn(resume=True)
    assert resumed.run == stopped
    weights = read_checkpoint(resumed.run)["weights"]
    torch.testing.assert_close(weights, read_checkpoint(unbroken.run)["weights"], rtol=0, atol=0)
    assert weights["combination"][3] > 2  # This is the mean logit of the scores, so a fit has taken place.
    assert resumed.out.read_text() == unbroken.out.read_text()


def test_a_finished_run_that_trains_on_is_fitted_again(rows):
    run = learn().run
    first = read_checkpoint(run)["weights"]["combination"]
    assert learn(resume=True, steps=2 * STEPS).run == run
    stored = read_checkpoint(run)
    assert stored["step"] == 2 * STEPS
    assert stored["weights"]["combination"].any()
    assert not torch.equal(stored["weights"]["combination"], first)


def test_resuming_refuses_other_inputs_and_a_run_in_use(vcl, rows):
    run = learn().run
    before = (run / "checkpoint.pt").read_bytes()
    other_video = videos.write_video(Path("b.mp4"), videos.make_numbered_frames(40, 128, 64))
    for change in (
        {"detections": write_rows("b.txt", rows[:-1])},
        {"video": other_video},
        {"camera": False},
        {"settings": {"gate": 9}},
    ):
        with pytest.raises(vclcli.VclError, match="began with other detections"):
            learn(resume=True, **change)
    with pytest.raises(vclcli.UsageError, match="its margin is"):
        learn(resume=True, settings={"margin": 0.1})
    with lock_folder(run, "track"), pytest.raises(vclcli.VclError, match="is writing here"):
        learn(resume=True)
    vcl("track", "a.txt", "--resume").assert_fails(2, "--learn")
    assert learn(resume=True, offline=True, settings={"join_gap": 3}).run == run
    assert (run / "checkpoint.pt").read_bytes() == before


def test_a_run_knows_its_training_video_by_its_content(rows):
    model = vclcli.load(learn().run, device="cpu")
    assert "reid" in model.abilities
    Path("videos").mkdir()
    Path("a.mp4").rename("videos/renamed.mp4")
    vclcli.prepare("videos", "set")
    (content,) = model.trained_on
    assert content in Path("set/manifest.csv").read_text()


def test_a_run_in_the_format_of_the_first_release_is_reused_but_not_resumed(rows):
    learned = learn()
    stored = read_checkpoint(learned.run) | {"format": 1, "fingerprint": "", "trained_on": ""}
    del stored["words"], stored["sample_count"]
    torch.save(stored, learned.run / "checkpoint.pt")
    reused = vclcli.track("a.txt", video="a.mp4", checkpoint=learned.run, device="cpu")
    assert reused.out.read_text() == learned.out.read_text()
    with pytest.raises(vclcli.UsageError, match="--checkpoint"):
        learn(resume=True)


@pytest.fixture
def swap(needs):
    """Two boxes of other colours meet unseen and turn back, so motion alone exchanges them."""
    frames, rows = [], []
    for frame in range(36):
        image = np.full((64, 128, 3), 100, np.uint8)
        offset = 2 * abs(frame - 18)
        for track, left in enumerate((56 - offset, 56 + offset)):
            image[10:50, left : left + 16] = COLOURS[track]
            if offset > 8:
                rows.append((frame + 1, track + 1, left, 10, 16, 40, 0.99))
        frames.append(image)
    options = {"truth": write_rows("a.txt", rows), "video": videos.write_video(Path("a.mp4"), frames)}
    weights, settings = needs("adapt")["weights"], {"image_model": "test_resnet", "size": 32}
    return options | {"camera": False, "device": "cpu", "weights": weights, "settings": settings}


def test_named_weights_help_without_training_and_never_look_ahead(swap):
    assert vclcli.track("a.txt", truth="a.txt", camera=False).switches == 2
    whole = vclcli.track("a.txt", **swap)
    assert (whole.switches, whole.run) == (0, None)
    Path("early.txt").write_text("".join(Path("a.txt").read_text().splitlines(True)[:34]))
    assert whole.out.read_text().startswith(vclcli.track("early.txt", **swap).out.read_text())


def test_a_head_learns_on_top_of_named_weights_which_stay_as_they_are(swap):
    learned = vclcli.track("a.txt", learn=True, steps=2, **swap)
    first = read_checkpoint(learned.run)["weights"]
    resumed = vclcli.track("a.txt", learn=True, resume=True, steps=4, **swap)
    last = read_checkpoint(resumed.run)["weights"]
    assert {key.split(".")[0] for key in first if not torch.equal(first[key], last[key])} == {"head"}
    (stem,) = (tensor for key, tensor in last.items() if key.endswith("net.conv1.0.weight"))
    assert torch.equal(stem, torch.load(swap["weights"])["conv1.0.weight"])
    reused = vclcli.track("a.txt", checkpoint=resumed.run, **swap | {"weights": None, "settings": None})
    assert (reused.switches, reused.out.read_text()) == (0, resumed.out.read_text())


def test_a_users_thresholds_meet_the_scores_as_they_are(swap):
    Path("weak.txt").write_text(Path("a.txt").read_text().replace("0.99", "0.6"))
    assert vclcli.track("weak.txt", **swap).tracks == 2
    swap["settings"]["birth_score"] = 0.7
    assert vclcli.track("weak.txt", **swap).tracks == 0


def test_wrong_calls_with_weights(vcl, swap):
    command = ("track", "a.txt", "--weights", swap["weights"], "--set", "image_model=test_resnet")
    vcl(*command).assert_fails(2, "--video")
    vcl(*command, "--set", "max_ages=3").assert_fails(2, "Did you mean 'max_age'?")
    vcl(*command, "--checkpoint", "run").assert_fails(2, "only one")
    vcl(*command, "--calib", "c", "--lidar", "scans").assert_fails(2, "for images")
    vcl(*command, "--video", "a.mp4", "--set", "frames=4").assert_fails(2, "still images")
    vcl(*command, "--video", "a.mp4", "--learn", "--set", "hue=0.1").assert_fails(2, "each crop once")
