"""Measures how the recipe `ground` finds sounds and words, and whether it knows a sound from off screen.

The parts are the development boxes, pairs of instruments that no training video holds, and the boxes of
VGG-SS. The development boxes and their phrases, in `grounding_boxes.json`, are model-labelled. Choose
settings on those, and on `DEVELOPMENT_INSTRUMENTS`, and never on the part `vggss`.
"""

import argparse
import itertools
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from localizing import list_music_images, list_unannotated_clips, write_instrument_pairs
from measure import (
    add_set_argument,
    benchmark_folder,
    build_parser,
    check_at_least,
    check_at_most,
    report_figure,
    run_vcl,
    to_set_flags,
    use_workspace,
)
from sklearn.metrics import roc_auc_score

import vclcli
from vclcli.data.build.loose import DecodedVideo, VideoDecoder
from vclcli.data.store.entry_format import StoreSettings
from vclcli.inference.evaluation.ciou import compute_ciou, summarize_ciou, threshold_at_median
from vclcli.inference.evaluation.heatmap_peak import find_peak
from vclcli.inference.evaluation.sound_source_boxes import EVAL_SIZE, GroundTruthBoxes, read_ground_truth
from vclcli.inference.grounding import PRESENT_SCORE
from vclcli.inference.heatmaps import Heatmap
from vclcli.tasks.localize.scoring import choose_scored_time

DEVELOPMENT_BOXES = Path(__file__).with_name("grounding_boxes.json")
DEVELOPMENT_INSTRUMENTS = ("accordion", "cello", "erhu", "saxophone", "tuba", "xylophone")
# These clips show one of the instruments of `music`, or a near relative. The list is model-labelled.
CLIPS_WITH_INSTRUMENTS = (
    *("-26aVYRtEAc", "-BAKe6QGTUk", "004KfU7bgyg", "00W1lcxW-WU", "0DCit2EBtjs", "4ooEeN51qdQ"),
    *("54bz5yqN2IA", "avsbench_0meOlo", "avsbench_2IoF4C", "avsbench_O7xnnB", "v2amapper_rock"),
    "v2amapper_sing",
)
NUM_SHUFFLES = 3
MIN_LENT_SECONDS = 7.5  # Shorter audio would end within the five seconds around the annotated frame.
CENTRE_DROPS = (0, 0.05, 0.1, 0.15)
CENTRE_ASPECTS = (0.5, 1, 2, 4)


class Clip(NamedTuple):
    """A video, the weight (EVAL_SIZE, EVAL_SIZE) of its boxes at each pixel, and words for their content."""

    path: Path
    consensus: np.ndarray
    phrase: str


def train(files: list[Path], folder: Path, options: argparse.Namespace) -> Path:
    """Trains `ground` on videos, or on images with audio files beside them, and returns the run."""
    data = vclcli.prepare(files, folder / "data", labels=False, size=224).data
    flags = ("--data", data, "--out", folder / "run", *to_set_flags(options.set))
    training = run_vcl("pretrain", "ground", *flags)
    print(f"{len(files)} files in {training.seconds:.0f} s", flush=True)
    return folder / "run"


def read_clips(truth: Path, options: argparse.Namespace) -> list[Clip]:
    """Reads the clips of a file in the form of VGG-SS's. A clip's class serves as its phrase."""
    phrases = {entry["file"]: entry["class"] for entry in json.loads(truth.read_text())}
    videos = options.data.absolute() / "av-clips/videos"
    return [
        Clip(videos / f"{stem}.mp4", boxes.consensus_map(), phrases[stem])
        for stem, boxes in read_ground_truth(truth).items()
    ]


def build_centre_map(drop: float, aspect: float) -> np.ndarray:
    """Returns a heatmap whose peak lies `drop` below the centre, and which is narrow if `aspect` is high."""
    offsets = (np.arange(EVAL_SIZE) + 0.5) / EVAL_SIZE - 0.5
    tie_breaks = np.random.default_rng(0).uniform(0, 1e-9, (EVAL_SIZE, EVAL_SIZE))
    return tie_breaks - (offsets[:, None] - drop) ** 2 - aspect * offsets**2


def score_maps(pairs: list[tuple[np.ndarray | None, Clip]]) -> dict[str, float]:
    """Returns cIoU and AUC, how often the peak is in the clip's boxes, and the mean IoU of the peak's box."""
    values = np.zeros((len(pairs), 3))
    for row, (heatmap, clip) in enumerate(pairs):
        if heatmap is not None:
            peak = find_peak(heatmap)
            box = GroundTruthBoxes([list(peak.box)], min_votes=1).consensus_map() > 0
            values[row] = (
                compute_ciou(threshold_at_median(heatmap), clip.consensus),
                clip.consensus[int(peak.y * EVAL_SIZE), int(peak.x * EVAL_SIZE)],
                compute_ciou(box, clip.consensus),
            )
    scores = summarize_ciou(list(values[:, 0]))
    _, hits, box_iou = 100 * values.mean(axis=0)
    return {"cIoU": scores.ciou, "AUC": scores.auc, "peak in box": hits, "box IoU": box_iou}


def tune_centre_map(options: argparse.Namespace) -> np.ndarray:
    """Returns the fixed heatmap that has the highest sum of cIoU and AUC on the development boxes."""
    clips = read_clips(DEVELOPMENT_BOXES, options)

    def rate(heatmap: np.ndarray) -> float:
        scores = score_maps([(heatmap, clip) for clip in clips])
        return scores["cIoU"] + scores["AUC"]

    return max(itertools.starmap(build_centre_map, itertools.product(CENTRE_DROPS, CENTRE_ASPECTS)), key=rate)


def compute_heatmaps(clips: list[Clip], run: Path) -> dict[str, list[tuple[Heatmap | None, Clip]]]:
    """Returns each clip's heatmaps from its own sound and words, and from those of other clips."""
    model = vclcli.load(run)
    settings = StoreSettings(model.settings.size)
    phrases = {clip.phrase: model.embed_text(clip.phrase) for clip in clips}
    rng = np.random.default_rng(0)
    heatmaps = {name: [] for name in ("sound", "shuffled sound", "words", "shuffled words")}

    def add(prefix: str, video: DecodedVideo, clip: Clip, phrase: str) -> None:
        times = [choose_scored_time(video)]
        heatmaps[f"{prefix}sound"].append((*model.sound_heatmaps(video, times), clip))
        heatmaps[f"{prefix}words"].append((*model.phrase_heatmaps(phrases[phrase], video, times), clip))

    with VideoDecoder(workers=1) as decoder:
        videos = {clip.path: decoder.decode_one(clip.path, settings) for clip in clips}
        lenders = [clip for clip in clips if videos[clip.path].header.source.seconds >= MIN_LENT_SECONDS]
        for clip in clips:
            add("", videos[clip.path], clip, clip.phrase)
            others = [other for other in lenders if other.phrase != clip.phrase]
            for index in rng.permutation(len(others))[:NUM_SHUFFLES]:
                (dubbed,) = decoder.decode([clip.path], settings, audio_path=others[index].path)
                add("shuffled ", dubbed, clip, others[index].phrase)
    return heatmaps


def report_boxes(truth: Path, run: Path, options: argparse.Namespace) -> None:
    """Prints how well sounds and words are placed, and how well absent ones are told from present ones."""
    clips = read_clips(truth, options)
    fixed_maps = {"centre": build_centre_map(0, 1), "tuned centre": tune_centre_map(options)}
    rows = {name: score_maps([(fixed, clip) for clip in clips]) for name, fixed in fixed_maps.items()}
    rows["the boxes themselves"] = score_maps(
        [(10 * clip.consensus + fixed_maps["centre"], clip) for clip in clips]
    )
    scores = {}
    for name, pairs in compute_heatmaps(clips, run).items():
        scores[name] = np.array([heatmap.score if heatmap else 0 for heatmap, _ in pairs])
        maps = [(heatmap and heatmap.upsample(EVAL_SIZE, EVAL_SIZE), clip) for heatmap, clip in pairs]
        rows[name] = score_maps(maps) | {"gets a box": 100 * (scores[name] >= PRESENT_SCORE).mean()}
    print(f"{len(clips)} clips, in per cent\n{pd.DataFrame(rows).T.round(1).to_string(na_rep='')}")
    for name in ("sound", "words"):
        own, shuffled = scores[name], scores[f"shuffled {name}"]
        area = roc_auc_score([1] * len(own) + [0] * len(shuffled), [*own, *shuffled])
        report_figure(f"area under the ROC curve of the score, own against shuffled {name}", 100 * area)


def check_development(folder: Path, options: argparse.Namespace) -> bool:
    """Reports the scores on the development boxes, of a run that has seen only the instruments."""
    report_boxes(DEVELOPMENT_BOXES, train(list_music_images(options), folder, options), options)
    return True


def check_instruments(folder: Path, options: argparse.Namespace) -> bool:
    """Checks how often the peak is on the sounding one of two instruments, when training showed neither."""
    clips = [
        clip for clip in list_unannotated_clips(options) if not clip.name.startswith(CLIPS_WITH_INSTRUMENTS)
    ]
    run = train(clips, folder, options)
    pairs = write_instrument_pairs(list_music_images(options), folder / "pairs")
    # One row for each picture is enough, since it hears five of the six seconds.
    peaks = pd.DataFrame(vclcli.localize(list(pairs.index), run, rate=0.1, min_score=-1)).set_index("path")
    pairs["correct"] = 100 * (peaks["x"].notna() & ((peaks["x"] > 0.5) == pairs["is_on_right"]))
    pairs["gets a box"] = 100 * (peaks["score"] >= PRESENT_SCORE)
    pairs["both"] = pairs[["correct", "gets a box"]].min(axis=1)
    pairs["development"] = pairs["instrument"].isin(DEVELOPMENT_INSTRUMENTS)
    own = pairs[pairs["has_own_audio"]]
    print(f"{len(own)} pictures, in per cent")
    for table, key in [(own, "instrument"), (own, "development"), (pairs, "has_own_audio")]:
        print(table.groupby(key)[["correct", "gets a box", "both"]].mean().round(1))
    shuffled = pairs.loc[~pairs["has_own_audio"], "correct"].mean()
    met = [
        check_at_least("peaks in the correct half, in per cent", own["correct"].mean(), 85),
        check_at_most("distance from chance with shuffled audio", abs(shuffled - 50), 5),
    ]
    return all(met)


def check_vggss(folder: Path, options: argparse.Namespace) -> bool:
    """Checks that the scores on the boxes of VGG-SS are well above those of pointing at the centre."""
    clips = options.data.absolute() / "av-clips"
    run = train(list_unannotated_clips(options) + list_music_images(options), folder, options)
    scores = run_vcl(
        "localize", clips / "videos", "--checkpoint", run, "--truth", clips / "vggss.json"
    ).result
    print({key: value for key, value in scores.items() if key not in ("rule", "checkpoint")})
    met = [check_at_least("annotated videos that were scored", scores["present"], scores["annotated"])]
    for name, target in [("ciou", 10), ("auc", 5)]:
        gain = scores[name] - scores["centre_prior"][name]
        met.append(check_at_least(f"gain in {name} over the centre of the frame", gain, target))
    report_boxes(clips / "vggss.json", run, options)
    return all(met)


PARTS = {"development": check_development, "instruments": check_instruments, "vggss": check_vggss}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    add_set_argument(parser)
    options = parser.parse_args()
    with benchmark_folder() as folder:
        use_workspace(folder / "workspace")
        met = [PARTS[name](folder / name, options) for name in options.parts]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
