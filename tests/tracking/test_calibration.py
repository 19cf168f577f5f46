"""The tracker finds the camera's motion, the scale of the scores and the gap worth bridging by itself."""

import cmath

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import vclcli
from tests.kit.tracks import write_rows
from vclcli.tracking.box_table import make_empty_table
from vclcli.tracking.boxes import SPACE_2D
from vclcli.tracking.camera_motion import CameraMotionEstimator
from vclcli.tracking.noise import HISTORY_LENGTH, NoiseEstimator
from vclcli.tracking.sequence import DetectionSequence
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.similarity import Similarity

FRAMES = 60
MIDDLE = 500 + 300j
PLACES = np.array([x + y * 1j for x in (150, 400, 620, 850) for y in (120, 310, 480)])
HALF_SIZES = np.linspace(8, 14, len(PLACES)) * (1 + 2j)


def film_still_objects(shift, factor):
    """The boxes in a picture that the camera has turned and scaled about its middle, and then shifted."""
    centres, halves = (PLACES - MIDDLE) * factor + MIDDLE + shift, HALF_SIZES * abs(factor)
    return np.column_stack([centres - halves, centres + halves]).view(float)


def sway(frame, pan=0.0, zoom=0.0, roll=0.0):
    wave = np.sin(frame / 4)
    return pan * wave, cmath.exp(complex(zoom, roll) * wave)


def find_hidden_object(motion, settings=None, give_pose=False):
    """How far the box of a corner's object is from its place after 16 hidden frames, or None without one."""
    tracker, rng = vclcli.Tracker(settings={"coast_error": 100} | (settings or {})), np.random.default_rng(0)
    for frame in range(FRAMES):
        shift, factor = sway(frame, **motion)
        boxes = film_still_objects(shift, factor)
        seen = rng.normal(boxes, 0.2)[: len(PLACES) - (frame >= FRAMES - 16)]
        turn = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
        offset = MIDDLE + shift - MIDDLE * factor
        pose = cv2.invertAffineTransform(np.column_stack([turn, [offset.real, offset.imag]]))
        found = tracker.update(
            [*seen, [0, 0, 9, 9], [1200, 800, 1209, 809]],
            [1] * len(seen) + [0, 0],
            pose=pose if give_pose else None,
        )
    (rows,) = np.nonzero((found.ids == len(PLACES)) & (found.detections < 0))
    return np.abs(found.boxes[rows[0]] - boxes[-1]).max() if len(rows) else None


@pytest.mark.parametrize("motion", [{"pan": 60}, {"zoom": 0.06}, {"roll": 0.06}], ids=str)
def test_a_hidden_object_moves_with_the_camera(motion):
    assert find_hidden_object(motion) < 8
    assert find_hidden_object(motion, {"estimate_camera": False}, give_pose=True) < 2
    assert (find_hidden_object(motion, {"estimate_camera": False}) or np.inf) > 12


def test_objects_keep_their_ids_through_a_jolt_of_twice_their_width():
    def track(settings):
        tracker = vclcli.Tracker(settings=settings)
        for frame in range(30):
            found = tracker.update(film_still_objects(60 * (frame >= 20), 1))
        return found.ids[found.detections >= 0].tolist()

    assert track({}) == list(range(1, 13))
    assert min(track({"estimate_camera": False})) > 12


def test_people_who_walk_apart_are_not_taken_for_the_camera():
    tracker = vclcli.Tracker()
    steps = np.array([[3, 0, 3, 0], [-3, 0, -3, 0], [0, 0, 0, 0]] * 4)
    for frame in range(40):
        boxes = film_still_objects(0, 1) + frame * steps
        found = tracker.update(np.delete(boxes, 5, axis=0) if frame >= 35 else boxes)
    assert found.boxes[found.ids == 6][0] == pytest.approx(boxes[5], abs=2)


def test_zoom_and_roll_are_measured_in_a_video():
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(240, 320)), 2)
    picture = np.dstack([(128 + 600 * texture).clip(0, 255).astype(np.uint8)] * 3)
    estimator, corner = CameraMotionEstimator(0), np.array([40, 30, 1])
    for frame in range(6):
        warp = cv2.getRotationMatrix2D((160, 120), frame, 1 + frame / 50)
        warp[0, 2] += 2 * frame
        estimator.add_frame(cv2.warpAffine(picture, warp, (320, 240)), np.zeros((0, 4)), np.ones(4))
    pose = estimator.attach(DetectionSequence(make_empty_table(is_3d=False))).pose_at(5)
    assert np.linalg.norm(warp @ corner - corner[:2]) > 10
    assert pose @ [*warp @ corner, 1] == pytest.approx(corner[:2], abs=1.5)


@pytest.mark.parametrize("pose", [[1, 2, 3], [np.nan, 0], np.zeros((2, 3)), [[-1, 0, 0], [0, 1, 0]]], ids=str)
def test_an_impossible_pose_is_refused(pose):
    with pytest.raises(vclcli.UsageError, match="pose must"):
        vclcli.Tracker().update([[0, 0, 10, 10]], pose=pose)


POINTS = st.complex_numbers(max_magnitude=1000)
MAPS = st.builds(Similarity, st.complex_numbers(min_magnitude=0.1, max_magnitude=10), POINTS)


@given(MAPS, MAPS, POINTS)
def test_camera_motions_compose_and_invert_as_their_matrices_do(first, second, point):
    halfway = first.to_matrix() @ [point.real, point.imag, 1]
    moved = complex(*second.to_matrix() @ [*halfway, 1])
    both = Similarity.from_matrix(second.after(first).to_matrix())
    assert both.move_point(point) == pytest.approx(moved, abs=1e-6)
    assert both.invert().move_point(moved) == pytest.approx(point, abs=1e-6)


def count_tracks(real_score, false_score, settings=None):
    """The tracks in the last frame, of four real objects and one false box that stays."""
    tracker = vclcli.Tracker(settings=settings)
    for _ in range(FRAMES):
        found = tracker.update(film_still_objects(0, 1)[:5], [real_score] * 4 + [false_score])
    return len(found.ids)


@pytest.mark.parametrize(("real_score", "false_score"), [(0.99, 0.4), (0.4, 0.15)])
def test_the_thresholds_follow_the_detectors_scores(real_score, false_score):
    assert count_tracks(real_score, false_score) == 4


@pytest.mark.parametrize("settings", [{"birth_score": 0.5}, {"estimate_scores": False}], ids=str)
def test_a_threshold_that_the_user_sets_applies_to_the_scores_as_they_are(settings):
    assert count_tracks(0.4, 0.15, settings) == 0


def test_the_reported_scores_are_the_detectors():
    tracker = vclcli.Tracker()
    for _ in range(FRAMES):
        found = tracker.update(film_still_objects(0, 1), [0.4] * 12)
    assert found.scores.tolist() == [0.4] * 12


def count_bridged_frames(acceleration):
    """For how long a box is reported without a detection, where objects change their speed by so much."""
    tracker, rng = vclcli.Tracker(), np.random.default_rng(0)
    boxes, velocities = film_still_objects(0, 1), np.zeros((12, 2))
    for frame in range(2 * FRAMES):
        velocities = rng.normal(0.8 * velocities, acceleration)
        boxes = boxes + np.tile(velocities, 2)
        found = tracker.update(np.delete(boxes, 4, axis=0) if frame >= FRAMES else boxes)
        if frame >= FRAMES and 5 not in found.ids:
            break
    return frame - FRAMES


def test_gaps_are_bridged_for_longer_where_objects_move_steadily():
    assert count_bridged_frames(0) > 3 * count_bridged_frames(1) > 0


def track_among_clutter(clutter_scores, offline):
    """The number of tracks, where four objects are real and a false box of score 0.7 stays a while."""
    rng, rows = np.random.default_rng(0), []
    for frame in range(1, FRAMES + 1):
        rows += [(frame, -1, 100 * place, 0, 30, 80, 0.999) for place in range(4)]
        rows += [(frame, -1, *rng.uniform(1000, 9000, 2), 30, 80, score) for score in clutter_scores]
        rows += [(frame, -1, 0, 500, 30, 80, 0.7)] * (frame > FRAMES - 10)
    found = []
    vclcli.track(write_rows("det.txt", rows), offline=offline, each=found.append)
    return len({row.id for row in found})


@pytest.mark.parametrize("offline", [False, True])
def test_a_score_counts_for_less_where_stray_boxes_reach_it(offline):
    assert track_among_clutter([0.2, 0.3], offline) == 5
    assert track_among_clutter([0.7, 0.9], offline) == 4


def test_tracks_may_turn_more_sharply_where_paths_bend_much():
    def estimate_velocity_noise(bend):
        estimator = NoiseEstimator(SPACE_2D, TrackerConfig(estimate_noise=True))
        history = np.tile([0.0, 0, 1, 1], (1000, HISTORY_LENGTH, 1))
        history[..., 0] = bend * (np.arange(HISTORY_LENGTH) / 6) ** 2 / 2
        for _ in range(10):
            estimator.update(history, np.zeros(1000), HISTORY_LENGTH - 1)
        return estimator.noise.process_velocity[0]

    # Twice the bend is four times the variance, and beyond the prior's 0.08 it is four times that again.
    assert estimate_velocity_noise(0.08) / estimate_velocity_noise(0.04) == pytest.approx(4, rel=0.05)
    assert estimate_velocity_noise(0.32) / estimate_velocity_noise(0.16) == pytest.approx(16, rel=0.05)
