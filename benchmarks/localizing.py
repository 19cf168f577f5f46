"""Measures whether `lvs` and `ez-vsl` follow the audio, and how the memory of `localize` grows with a video.

The parts are generated scenes (against swapped audio), pairs of instruments (against shuffled audio), the
boxes of VGG-SS (against a centre and a whole-frame baseline), and an hour of video (against a minute).
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import (
    add_set_argument,
    benchmark_folder,
    build_parser,
    check_at_least,
    check_at_most,
    run_vcl,
    to_set_flags,
)
from PIL import Image

import vclcli
from vclcli.tasks.demo.sounding_objects import Scene, synthesize_sound

WEIGHTS = "timm/resnet18.a1_in1k"
NUM_FOLDS = 4
DISTRACTORS_PER_IMAGE = 3
YOUTUBE_ID_LENGTH = 11
LONG_MINUTES = 60


def train_localizer(files: list[Path], folder: Path, options: argparse.Namespace) -> Path:
    """Trains the chosen recipe on videos, or on images with audio files beside them, and returns the run."""
    data = vclcli.prepare(files, folder / "data", labels=False, size=224).data
    run = folder / "run"
    flags = ("--weights", WEIGHTS, "--data", data, "--out", run)
    training = run_vcl("pretrain", options.recipe, *flags, *to_set_flags(options.set))
    print(f"{len(files)} files, {training.result['steps']} steps in {training.seconds:.0f} s", flush=True)
    return run


def list_music_images(options: argparse.Namespace) -> list[Path]:
    """Returns the images of instruments. Each lies in its instrument's folder, beside its audio."""
    return sorted((options.data.absolute() / "music").glob("*/*.jpg"))


def list_unannotated_clips(options: argparse.Namespace) -> list[Path]:
    """Returns the clips with sound that share no YouTube video with a clip that VGG-SS annotates."""
    clips = options.data.absolute() / "av-clips"
    entries = json.loads((clips / "vggss.json").read_text())
    annotated_ids = {entry["file"][:YOUTUBE_ID_LENGTH] for entry in entries}
    videos = sorted((clips / "videos").iterdir())
    return [video for video in videos if video.name[:YOUTUBE_ID_LENGTH] not in annotated_ids]


def check_scenes(folder: Path, options: argparse.Namespace) -> bool:
    """Checks how often the heatmap's peak is on the sounding object, in the demo's generated scenes."""
    demo = run_vcl("demo", "localize", "--out", folder)
    scores = {key: demo.result[key] for key in ("on_source", "follows_swap", "deaf")}
    print(f"{scores}; {demo.seconds:.0f} s in all")
    return check_at_least("peaks on the sounding object, in per cent", scores["on_source"], 95)


def write_instrument_pairs(images: list[Path], folder: Path) -> pd.DataFrame:
    """Joins each image to distractors that show other instruments, in both orders.

    Each joined image is written twice in a row: with the first image's audio, and with a random image's.

    Returns:
        A row for the path of each joined image: the first image's `instrument`, whether that `is_on_right`,
        and whether the image `has_own_audio`.
    """
    rng = np.random.default_rng(0)
    folder.mkdir()
    rows = {}
    for image in images:
        other_instruments = [other for other in images if other.parent != image.parent]
        for distractor in rng.permutation(other_instruments)[:DISTRACTORS_PER_IMAGE]:
            random_image = rng.choice(images)
            for left, right in [(image, distractor), (distractor, image)]:
                halves = [Image.open(half).convert("RGB") for half in (left, right)]
                joined = Image.fromarray(np.hstack(halves))
                for audio_source, has_own_audio in [(image, True), (random_image, False)]:
                    path = folder / f"{len(rows)}.jpg"
                    joined.save(path, quality=95)
                    shutil.copy(audio_source.with_suffix(".ogg"), path.with_suffix(".ogg"))
                    rows[str(path)] = (image.parent.name, right == image, has_own_audio)
    return pd.DataFrame(rows.values(), list(rows), ["instrument", "is_on_right", "has_own_audio"])


def score_instrument_pairs(images: list[Path], folder: Path, run: Path) -> np.ndarray:
    """Returns the fraction of each joined image's seconds in which the peak lies in the correct half.

    The shape is (N, 2). The first column is with the image's own audio, and the second with shuffled audio.
    """
    is_on_right = write_instrument_pairs(images, folder)["is_on_right"]
    peaks = pd.DataFrame(vclcli.localize(list(is_on_right.index), run, rate=1)).dropna()
    is_correct = (peaks["x"] > 0.5) == peaks["path"].map(is_on_right)
    fractions = is_correct.groupby(peaks["path"]).mean()
    # An image with no peak at all counts as wrong.
    return fractions.reindex(list(is_on_right.index)).fillna(0).to_numpy().reshape(-1, 2)


def check_music(folder: Path, options: argparse.Namespace) -> bool:
    """Checks by cross-validation how often the peak is on the sounding one of two instruments."""
    images = list_music_images(options)
    folds = [images[first::NUM_FOLDS] for first in range(NUM_FOLDS)]
    if options.validation:
        folds = folds[1:]
    fold_scores = []
    for number, held_out in enumerate(folds):
        training_images = []
        for fold in folds:
            if fold is not held_out:
                training_images += fold
        run = train_localizer(training_images, folder / str(number), options)
        scores = score_instrument_pairs(held_out, folder / str(number) / "pairs", run)
        own, shuffled = 100 * scores.mean(axis=0)
        print(f"fold {number}: own audio {own:.1f}, shuffled audio {shuffled:.1f}", flush=True)
        fold_scores.append(scores)
    all_scores = np.concatenate(fold_scores)
    own, shuffled = 100 * all_scores.mean(axis=0)
    print(f"{len(all_scores)} images; with shuffled audio {shuffled:.1f}")
    return check_at_least("peaks in the correct half, in per cent", own, 80)


def check_vggss(folder: Path, options: argparse.Namespace) -> bool:
    """Checks that the scores on all the boxes of VGG-SS beat those of pointing at the centre."""
    truth = options.data.absolute() / "av-clips/vggss.json"
    videos = options.data.absolute() / "av-clips/videos"
    run = train_localizer(list_unannotated_clips(options) + list_music_images(options), folder, options)
    scores = run_vcl("localize", videos, "--checkpoint", run, "--truth", truth).result
    print({key: value for key, value in scores.items() if key not in ("rule", "checkpoint")})
    met = [check_at_least("annotated videos that were scored", scores["present"], scores["annotated"])]
    for name in ("ciou", "auc"):
        gain = scores[name] - scores["centre_prior"][name]
        met.append(check_at_least(f"gain in {name} over the centre of the frame", gain, 1))
    return all(met)


def check_memory(folder: Path, options: argparse.Namespace) -> bool:
    """Checks that localising an hour of one scene, with the overlay, takes the memory of a minute of it."""
    rng = np.random.default_rng(0)
    scene = Scene(rng)
    videos = {minutes: folder / f"videos/{minutes}.mp4" for minutes in (1, LONG_MINUTES)}
    for minutes, video in videos.items():
        one_second = synthesize_sound(scene.kinds[0], 1, rng)
        scene.write(video, [one_second] * (60 * minutes))
    data = vclcli.prepare(videos[1], folder / "data").data
    run = vclcli.pretrain("lvs", data, folder / "run", steps=2).run

    megabytes = {}
    for minutes, video in videos.items():
        measurement = run_vcl("localize", video, "--checkpoint", run, "--out", folder)
        print(f"{minutes} minutes: {measurement.seconds:.0f} s, {measurement.megabytes:.0f} MB", flush=True)
        megabytes[minutes] = measurement.megabytes
    return check_at_most(
        "memory for an hour, over that for a minute", megabytes[LONG_MINUTES] / megabytes[1], 1.05
    )


PARTS = {"scenes": check_scenes, "music": check_music, "vggss": check_vggss, "memory": check_memory}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    parser.add_argument(
        "--recipe", choices=["lvs", "ez-vsl"], default="lvs", help="The recipe for the parts music and vggss."
    )
    parser.add_argument(
        "--validation", action="store_true", help="Neither train on nor score the first fold of music."
    )
    add_set_argument(parser)
    options = parser.parse_args()
    with benchmark_folder() as folder:
        met = [PARTS[name](folder / name, options) for name in options.parts]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
