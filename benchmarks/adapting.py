"""Measures the top-1 accuracy of MM-SADA and its ablations, to see what its two losses add.

The source domain is ucf10's odd groups. The target domain is its even groups, darkened, tinted, blurred and
recompressed. The script needs ffmpeg.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from measure import add_set_argument, benchmark_folder, build_parser, check_at_least, run_vcl, to_set_flags
from ucf10 import (
    LAST_TEST_GROUP,
    LAST_VALIDATION_GROUP,
    add_validation_argument,
    parse_group,
    prepare_ucf10,
    pretrain_five_minutes,
)

from vclcli.support.machine import available_cpu_count

DARKEN_TINT_BLUR = "colorchannelmixer=rr=0.55:gg=0.4:bb=0.25,gblur=sigma=1.5"
RECOMPRESS = ("-c:v", "libx264", "-preset", "ultrafast", "-crf", "36", "-pix_fmt", "yuv420p", "-threads", "1")


def write_shifted_copy(original: Path, copy: Path) -> None:
    """Writes a video's copy in the target domain, unless it exists already."""
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    partial = copy.with_name(f".{copy.name}")
    command = ["ffmpeg", "-nostdin", "-y", "-v", "error", "-i", original, "-vf", DARKEN_TINT_BLUR]
    subprocess.run([*command, *RECOMPRESS, partial], check=True)
    partial.rename(copy)


def choose_split(video: Path, validation: bool) -> str:
    """Returns a video's split in split 1 or, with `validation`, in the validation split."""
    group = parse_group(video.name)
    if group <= LAST_TEST_GROUP:
        return "unused" if validation else "test"
    if validation and group <= LAST_VALIDATION_GROUP:
        return "test"
    return "train"


def prepare_domain(videos: list[Path], out: Path, validation: bool) -> Path:
    """Prepares videos as the set `out`, with their folders' names as labels, and returns `out`."""
    labels = [video.parent.name for video in videos]
    splits = [choose_split(video, validation) for video in videos]
    video_list = out.with_suffix(".csv")
    pd.DataFrame({"path": videos, "label": labels, "split": splits}).to_csv(video_list, index=False)
    run_vcl("prepare", video_list, "--out", out)
    return out


def prepare_domains(ucf: Path, work: Path, validation: bool) -> tuple[Path, Path]:
    """Returns the prepared sets of the source domain and the target domain."""
    videos = [video.absolute() for video in sorted((ucf / "videos").glob("*/*.mp4"))]
    odd_videos = [video for video in videos if parse_group(video.name) % 2 == 1]
    even_videos = [video for video in videos if parse_group(video.name) % 2 == 0]
    shifted_videos = [work / "shifted" / video.parent.name / video.name for video in even_videos]
    with ThreadPoolExecutor(available_cpu_count()) as pool:
        list(pool.map(write_shifted_copy, even_videos, shifted_videos))
    source = prepare_domain(odd_videos, work / "source", validation)
    target = prepare_domain(shifted_videos, work / "target", validation)
    return source, target


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="Adapt once with each seed.")
    parser.add_argument(
        "--work", type=Path, help="Keep the data and the runs in this folder, and reuse them."
    )
    add_validation_argument(parser)
    add_set_argument(parser)
    options = parser.parse_args()
    ucf = options.data / "ucf10"
    scores = {}
    with benchmark_folder() as temporary:
        work = (options.work or temporary).absolute()
        folder = work / ("validation" if options.validation else "test")
        pretrained = pretrain_five_minutes(prepare_ucf10(ucf, folder, options.validation), folder)
        source, target = prepare_domains(ucf, work, options.validation)
        inputs = ("--data", source, "--target", target, "--checkpoint", pretrained)
        for seed in options.seeds:
            flags = ("--out", folder / f"adapted-{seed}", "--ablate", "--overwrite", "--seed", seed)
            result = run_vcl("finetune", *inputs, *flags, *to_set_flags(options.set)).result
            scores[f"seed {seed}"] = result["ablation"]
            print(f"seed {seed}, {result['tested']} test videos: {result['ablation']}", flush=True)
    means = pd.DataFrame(scores).mean(axis=1)
    print(means.round(1).to_string())
    # The target's batch statistics alone beat source-only, so the losses must be judged against those.
    met = [
        check_at_least("gain in top-1 over source-only", means["whole"] - means["source-only"], 5),
        check_at_least("gain over the target's statistics alone", means["whole"] - means["statistics"], 2),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
