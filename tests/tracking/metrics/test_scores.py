"""Our scores beside TrackEval's, which reads the same truth and the result file that we wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import trackeval

import vclcli
from tests.kit.tracks import write_rows

QUIET = {"PRINT_CONFIG": False}
FOLDERS = QUIET | {"GT_FOLDER": "truth", "TRACKERS_FOLDER": "out", "TRACKERS_TO_EVAL": ["vcl"]}


def assert_equal_to_trackevals(ours, dataset, sequences, label):
    metrics = trackeval.metrics
    measures = metrics.HOTA(), metrics.CLEAR(dict(QUIET)), metrics.Identity(dict(QUIET))
    data = {
        name: dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("vcl", name), label)
        for name in sequences
    }
    hota, clear, identity = (
        measure.combine_sequences({name: measure.eval_sequence(each) for name, each in data.items()})
        for measure in measures
    )
    theirs = [100 * hota["HOTA"].mean(), 100 * clear["MOTA"], 100 * identity["IDF1"], clear["IDSW"]]
    assert [ours.hota, ours.mota, ours.idf1, ours.switches] == pytest.approx(theirs, abs=0.006)


def mot_dataset(benchmark, lengths):
    config = {"BENCHMARK": benchmark, "SKIP_SPLIT_FOL": True, "SEQ_INFO": lengths}
    return trackeval.datasets.MotChallenge2DBox(FOLDERS | config)


def kitti_dataset(lengths):
    rows = [(name, "empty", 0, length) for name, length in lengths.items()]
    write_rows("truth/evaluate_tracking.seqmap.training", rows, " ")
    return trackeval.datasets.Kitti2DBox(dict(FOLDERS))


def crowd(rng, frames=60, objects=12):
    """(frame, object, left, top, width, height) of boxes that come, cross each other and go."""
    for number in range(objects):
        first, last = np.sort(rng.integers(frames, size=2))
        place, speed, size = rng.uniform(0, 150, 2), rng.normal(0, 2, 2), rng.uniform(20, 60, 2)
        for frame in range(first, last + 1):
            yield frame, number + 1, *(place + speed * frame).round(2), *size.round(2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rules", ["MOT15", "MOT17", "MOT20"])
def test_made_up_crowds_in_2d(rules, seed):
    rng, names = np.random.default_rng(seed), [f"{rules}-0{number}" for number in (1, 2)]
    for name in names:
        boxes = list(crowd(rng))
        classes = rng.choice([1, 1, 1, 1, 2, 3, 6, 7], 13) if rules != "MOT15" else [-1] * 13
        true = [(frame + 1, who, *box, int(who != 5), classes[who], 1) for frame, who, *box in boxes]
        write_rows(f"truth/{name}/gt/gt.txt", true)
        seen = [
            (frame + 1, -1, *rng.normal(box, 2.5), 0.9) for frame, _, *box in boxes if rng.random() < 0.85
        ]
        write_rows(f"truth/{name}/det/det.txt", seen)
    ours = vclcli.track("truth", "out/vcl/data", truth="truth", preset="bytetrack")
    assert 10 < ours.hota < 90
    assert_equal_to_trackevals(ours, mot_dataset(rules, dict.fromkeys(names, 60)), names, "pedestrian")


@pytest.mark.parametrize("seed", range(3))
def test_made_up_streets(seed):
    rng, true, seen = np.random.default_rng(seed), [], []
    labels = rng.choice(["Car", "Car", "Van", "Pedestrian", "Person", "DontCare"], 25)
    for frame, who, left, top, width, height in crowd(rng, objects=24):
        label, flat = labels[who], np.array([left, top, left + width, top + height])
        solid = (1.5, 1.6, 4, 6 * who, 1.6, 20, 0)
        marks = int(rng.random() < 0.1), rng.integers(4)
        true.append((frame, -1 if label == "DontCare" else who, label, *marks, 0, *flat, *solid))
        if rng.random() < 0.8:
            kind = "Pedestrian" if label.startswith("Pe") else "Car"
            seen.append((frame, -1, kind, 0, 0, 0, *rng.normal(flat, 2), *solid, 0.9))
    write_rows("truth/label_02/0000.txt", true, " ")
    ours = vclcli.track(write_rows("0000.txt", seen, " "), "out/vcl/data", truth="truth", preset="ab3dmot")
    assert ours.classes.keys() == {"car", "pedestrian"}
    for label, scores in ours.classes.items():
        assert_equal_to_trackevals(scores, kitti_dataset({"0000": 60}), ["0000"], label)


def test_real_sequences(real_data):
    shutil.copytree(real_data / "mot17/MOT17-09/gt", "truth/MOT17-09/gt")
    ours = vclcli.track(real_data / "mot17/MOT17-09/det/det.txt", "out/vcl/data", truth="truth")
    assert_equal_to_trackevals(ours, mot_dataset("MOT17", {"MOT17-09": 525}), ["MOT17-09"], "pedestrian")

    Path("truth/label_02").mkdir()
    shutil.copy(real_data / "kitti/label_02/0013.txt", "truth/label_02")
    ours = vclcli.track(real_data / "kitti/det_pointrcnn", "out/vcl/data", only="0013", truth="truth")
    for label in ("car", "pedestrian"):
        assert_equal_to_trackevals(ours.classes[label], kitti_dataset({"0013": 340}), ["0013"], label)


def test_a_crowd_too_large_for_whole_matrices():
    rng, places = np.random.default_rng(0), np.random.default_rng(1).uniform(0, 500, (300, 2))
    true = [
        (frame, who + 1, *places[who] + frame, 30, 60, 1, 1, 1) for frame in range(1, 7) for who in range(300)
    ]
    write_rows("truth/MOT20-01/gt/gt.txt", true)
    seen = [(row[0], -1, *rng.normal(row[2:6], 3), 0.9) for row in true if rng.random() < 0.95]
    write_rows("truth/MOT20-01/det/det.txt", seen)
    ours = vclcli.track("truth", "out/vcl/data", truth="truth", preset="bytetrack")
    assert ours.switches > 0
    assert_equal_to_trackevals(ours, mot_dataset("MOT20", {"MOT20-01": 6}), ["MOT20-01"], "pedestrian")
