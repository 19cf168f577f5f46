import numpy as np
import pytest
import torch

import vclcli
from tests.kit import videos
from tests.kit.commands import TINY_FLAGS
from tests.kit.trial import UNAUGMENTED, Trial, recipe_of
from vclcli.data.motion.flow import flow_samples, steps_of
from vclcli.data.motion.tracks import tracks_of
from vclcli.data.prepared import PreparedData
from vclcli.data.reader import Entry


@pytest.fixture
def crossing(tmp_path):
    """The square, and the same picture at rest."""
    videos.write(tmp_path / "in/a.mp4", videos.crossing())
    videos.write(tmp_path / "in/b.mp4", [next(videos.crossing())] * 50)
    return vclcli.prepare("in").data


def test_stored_flow_is_the_step_to_the_next_frame(crossing):
    moving, _ = flow_samples(PreparedData.open(crossing).samples(), 12.5, 64)
    with Entry(moving.entry) as entry:
        pixels = 64 * steps_of(entry.read(np.array([0.8]), 64)[0, :2] / 255)
    assert np.median(pixels[:, 24:40, 44:60], axis=(1, 2)) == pytest.approx([4, 0], abs=0.4)
    assert np.abs(pixels[:, :, 90:]).max() < 0.2


def test_flow_turns_round_in_a_mirror(crossing):
    plain, mirrored = (
        Trial(recipe_of("quick", view="flow", **UNAUGMENTED | {"flip_chance": chance}), crossing)
        .step()
        .shown[0]
        for chance in (0, 1)
    )
    assert plain[:, 0].max() > 1
    turned = plain.flip(-1) * torch.tensor([-1, 1, 1]).view(3, 1, 1, 1)
    torch.testing.assert_close(mirrored, turned, atol=1e-3, rtol=0)


def test_a_track_follows_what_moves_and_a_still_video_has_none(crossing):
    moving, still = tracks_of(PreparedData.open(crossing).samples(), 12.5, 64)
    assert (len(moving), len(still)) == (13, 0)
    frames = moving[:, :1] + np.array([0, 12])
    assert 128 * moving[:, [2, 4]] == pytest.approx(12 + 4 * frames, abs=10)
    assert 64 * moving[:, [1, 3]] == pytest.approx(32, abs=10)


def test_flow_is_computed_once_and_goes_with_its_video(vcl, tmp_path, crossing):
    command = ("pretrain", "coclr", "--steps", 1, *TINY_FLAGS)
    assert "Optical flow of 2 videos" in vcl(*command).err
    vcl("prepare", "in")
    assert "Optical flow" not in vcl(*command).err
    (tmp_path / "in/b.mp4").unlink()
    vcl("prepare", "in")
    assert len(list(crossing.rglob("*.flow*"))) == 1


def test_damaged_flow_is_named_with_its_cure(vcl, crossing):
    command = ("pretrain", "coclr", "--steps", 1, *TINY_FLAGS)
    vcl(*command)
    flow = next(crossing.rglob("*.flow*"))
    flow.write_bytes(flow.read_bytes()[:100])
    vcl(*command).fails(1, flow, "Delete")
    flow.unlink()
    assert vcl(*command).code == 0


def test_footage_without_movement_is_refused_for_tracking(vcl, crossing):
    vcl("pretrain", "wang-gupta", "--steps", 1, *TINY_FLAGS).fails(1, "no patches to track")
