"""Measures the speed of vcl's data loader on a CPU, against other decoders followed by torchvision v2.

The clips are 16x112x112, with CVRL's augmentation. The script also checks that the two augmentations give
images with the same statistics, so that the loaders are compared on equal work.
"""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from statistics import median

import numpy as np
import torch
from measure import benchmark_folder, build_speed_parser, check_at_least, check_at_most, prepare_speed_data
from peers import build_torchvision_transform, iter_baseline_batches, open_with_decord, open_with_pytorchvideo
from torch import Tensor

from vclcli.core.views import RgbView
from vclcli.data.augment.apply import apply_augmentation
from vclcli.data.augment.params import sample_augment_params
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers import SAMPLERS
from vclcli.data.store.samples import Samples
from vclcli.support.machine import available_cpu_count
from vclcli.training.batches import build_train_loader
from vclcli.training.device import tune_for_throughput
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import Recipe, resolve_recipe

CPU = torch.device("cpu")
FRAMES = 16
SIZE = 112
READ_SIZE = 128
BATCH_SIZE = 16
ROUNDS = 5
NUM_WORKERS = available_cpu_count()
# Every worker makes the same number of the timed batches, and far more than it can prefetch.
TIMED_BATCHES = 8 * NUM_WORKERS
CACHED_VIDEOS = 256  # Their frames take 1.3 GB, which is far more than any CPU cache holds.
OTHER_DECODERS = {"decord": open_with_decord, "pytorchvideo": open_with_pytorchvideo}

STATISTICS = ("brightness", "contrast", "colour", "sharpness")
STATISTICS_VIDEOS = 100
AUGMENTATIONS_PER_VIDEO = 40


def build_recipe(**overrides: object) -> Recipe:
    """Builds the recipe `cvrl` with its paper's settings, at this benchmark's clip size and batch size."""
    settings = {"paper": True, "size": SIZE, "read_size": READ_SIZE, "batch_size": BATCH_SIZE}
    return resolve_recipe("cvrl", find_recipe("cvrl").values(), "cvrl", settings | overrides)


def measure_clips_per_second(batches: Iterator[Tensor], warm_up: int, timed: int) -> float:
    """Checks the size of `warm_up` batches, and returns the clips a second of the next `timed` batches."""
    for batch in islice(batches, warm_up):
        assert batch.numel() == BATCH_SIZE * 2 * FRAMES * 3 * SIZE**2
    start = time.perf_counter()
    for _ in range(timed):
        next(batches)
    return timed * 2 * BATCH_SIZE / (time.perf_counter() - start)


def measure_vcl_loader(samples: Samples, memory_gb: float) -> float:
    """Returns the clips a second of vcl's loader, which may cache `memory_gb` of decoded frames."""
    recipe = build_recipe(memory_gb=memory_gb)
    loader = build_train_loader(recipe, samples, SAMPLERS["gap"](), [RgbView()])
    # The first epoch fills the cache, so it is not timed.
    warm_up = len(samples) // BATCH_SIZE if memory_gb > 0 else 2 * NUM_WORKERS
    with closing(loader.iter_from(0, CPU, torch.float32)) as batches:
        return measure_clips_per_second((batch.clips for batch in batches), warm_up, 4 * TIMED_BATCHES)


def compare_speed(samples: Samples, paths: list[str]) -> list[bool]:
    """Checks vcl's median speed-up over torchcodec, from disk and from memory, and times other decoders."""
    cached_samples = samples[:: math.ceil(len(samples) / CACHED_VIDEOS)]
    disk_ratios = []
    memory_ratios = []
    for _ in range(ROUNDS):
        disk = measure_vcl_loader(samples, memory_gb=0)
        memory = measure_vcl_loader(cached_samples, memory_gb=8)
        # The iterator gets no name, so that its workers end before the next measurement starts.
        baseline = measure_clips_per_second(
            iter_baseline_batches(paths, build_recipe(), FRAMES), NUM_WORKERS, TIMED_BATCHES
        )
        print(
            f"clips a second: from disk {disk:.0f}, from memory {memory:.0f}, torchcodec {baseline:.1f}",
            flush=True,
        )
        disk_ratios.append(disk / baseline)
        memory_ratios.append(memory / baseline)

    for name, decoder in OTHER_DECODERS.items():
        try:
            batches = iter_baseline_batches(paths, build_recipe(), FRAMES, decoder)
            rate = measure_clips_per_second(batches, NUM_WORKERS, TIMED_BATCHES // 2)
            print(f"clips a second: {name} {rate:.1f}", flush=True)
        except (ImportError, AttributeError) as error:
            cause = str(error).strip().splitlines()[-1]
            print(f"{name} does not run here: {cause}")
    return [
        check_at_least("times torchcodec's speed, from disk", median(disk_ratios), 7),
        check_at_least("times torchcodec's speed, from memory", median(memory_ratios), 15),
    ]


def compute_statistics(clips: Tensor) -> Tensor:
    """Returns the `STATISTICS` (N, 4) of clips (N, 3, T, H, W)."""
    brightness = clips
    contrast = (clips - clips.mean(dim=(1, 2, 3, 4), keepdim=True)).abs()
    colour = clips.std(dim=1)
    sharpness = clips.diff().abs()
    means = [pixels.flatten(1).mean(dim=1) for pixels in (brightness, contrast, colour, sharpness)]
    return torch.stack(means, dim=1)


def compare_augmentation(samples: Samples) -> list[bool]:
    """Checks that vcl and torchvision give like statistics on the same frames, each with its own RNG."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    settings = build_recipe().augmentation
    transform = build_torchvision_transform(settings, SIZE)
    reader = ClipReader(samples, frames=1, fps=12.5, short_side=READ_SIZE)
    raw = reader.read(np.arange(STATISTICS_VIDEOS), np.zeros(STATISTICS_VIDEOS, np.int64))
    torchvision_clips = raw.pixels.permute(0, 3, 2, 1, 4).contiguous()  # The shape is (N, T, 3, H, W).

    vcl_rows = []
    torchvision_rows = []
    for _ in range(AUGMENTATIONS_PER_VIDEO):
        params = sample_augment_params(settings, raw.shapes, rng)
        vcl_rows.append(compute_statistics(apply_augmentation(raw.pixels, params, SIZE)))
        transformed = torch.stack([transform(clip) for clip in torchvision_clips])
        torchvision_rows.append(compute_statistics(transformed.transpose(1, 2)))

    met = []
    for column, name in enumerate(STATISTICS):
        std, mean = torch.std_mean(torch.cat(vcl_rows)[:, column])
        baseline_std, baseline_mean = torch.std_mean(torch.cat(torchvision_rows)[:, column])
        print(f"{name}: vcl {mean:.4f} +- {std:.4f}, torchvision {baseline_mean:.4f} +- {baseline_std:.4f}")
        difference = max(abs(mean / baseline_mean - 1), abs(std / baseline_std - 1))
        met.append(check_at_most(f"difference in {name}, in per cent", 100 * float(difference), 8))
    return met


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    options = build_speed_parser(__doc__, default_device=None).parse_args()
    tune_for_throughput(CPU)
    with benchmark_folder() as folder:
        data = prepare_speed_data(options, folder)
        samples = data.samples("train")
        paths = [data.paths[video] for video in samples.video_indices]
        met = compare_speed(samples, paths)
        met += compare_augmentation(samples)
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
