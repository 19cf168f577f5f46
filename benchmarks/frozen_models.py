"""Scores pretrained models as they are on ucf10, grid and room, and gives their speed and their size."""

import sys
import time
from pathlib import Path

from huggingface_hub import scan_cache_dir
from labelled_clips import SETS, embed_clips, read_clips, score_largest_class, score_vectors
from measure import benchmark_folder, build_parser, check_at_least, use_workspace

import vclcli
from vclcli.inference.abilities import RECOMMENDED_WEIGHTS
from vclcli.training.pretrained.hf_folder import remove_hf_prefix

MODELS = [RECOMMENDED_WEIGHTS, "hf:facebook/dinov2-small", "timm/resnet18.a1_in1k"]
MIN_ZERO_SHOT = 88


def measure_download_megabytes(weights: str) -> str:
    """Returns the size of a model's files in the cache of Hugging Face, or a dash if it has none there."""
    sizes = {repository.repo_id: repository.size_on_disk for repository in scan_cache_dir().repos}
    size = sizes.get(remove_hf_prefix(weights))
    return f"{size / 1e6:,.0f} MB" if size else "-"


def measure_model(weights: str, data: Path, folder: Path) -> bool:
    """Prints a model's row of the table, and returns whether it meets the target, if it has one."""
    model = vclcli.load(weights=weights)
    cells, met = [], True
    for name in SETS:
        clips = read_clips(data, name)
        began = time.perf_counter()
        vectors = embed_clips(model, clips, folder / name)
        rate = len(clips) / (time.perf_counter() - began)
        zero_shot, recall = score_vectors(model, clips, vectors)
        cells += ["-" if zero_shot is None else f"{zero_shot:.1f}", f"{recall:.1f}", f"{rate:.1f}"]
        if (weights, name) == (RECOMMENDED_WEIGHTS, "ucf10"):
            met = check_at_least("zero-shot top-1 on ucf10", zero_shot, MIN_ZERO_SHOT)
    print(f"| `{weights}` | {' | '.join(cells)} | {measure_download_megabytes(weights)} |", flush=True)
    return met


def main() -> bool:
    """Runs the benchmark, and returns whether it met its target."""
    parser = build_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="Values of --weights.")
    options = parser.parse_args()
    with benchmark_folder() as folder:
        use_workspace(folder / "workspace")
        headings = [f"{name} {column}" for name in SETS for column in ("zero-shot", "R@1", "clips/s")]
        print(f"| Model | {' | '.join(headings)} | Download |")
        largest = [f"{score_largest_class(read_clips(options.data, name)):.1f}" for name in SETS]
        print(f"| Largest class | {' | '.join(f'{score} | {score} | -' for score in largest)} | - |")
        met = [
            measure_model(weights, options.data, folder / str(number))
            for number, weights in enumerate(options.models)
        ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
