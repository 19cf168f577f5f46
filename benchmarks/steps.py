"""Measures the speed of whole training steps, against the model alone and against a plain training loop.

The plain loop is made of torchcodec, torchvision v2 and lightly. The recipe is `quick`, on a CPU.
`gpu_training.py` measures a GPU.
"""

import sys
import time
from itertools import islice

import torch
from measure import (
    benchmark_folder,
    build_speed_parser,
    check_at_least,
    import_lightly_losses,
    prepare_speed_data,
)
from peers import iter_baseline_batches

import vclcli
from vclcli.support.machine import available_cpu_count
from vclcli.training.device import choose_precision, tune_for_throughput
from vclcli.training.networks import build_method
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import Recipe, resolve_recipe

RECIPE = "quick"
CPU = torch.device("cpu")
BENCH_SECONDS = 30
WARM_UP_STEPS = available_cpu_count()
TIMED_STEPS = 8 * available_cpu_count()


def measure_plain_loop(recipe: Recipe, paths: list[str]) -> float:
    """Returns the clips a second of a plain loop with the recipe's encoder, head, precision and clips."""
    method = build_method(recipe, len(paths), CPU)
    dtype = choose_precision("auto", CPU)
    network = torch.nn.Sequential(method.encoder, method.head).train()
    criterion = import_lightly_losses().NTXentLoss(temperature=0.2)
    optimizer = torch.optim.AdamW(network.parameters(), recipe.run.learning_rate)
    batches = iter_baseline_batches(paths, recipe, recipe.run.frames + method.encoder.view.extra_frames)

    def train(steps: int) -> None:
        for clips in islice(batches, steps):
            with torch.autocast(CPU.type, dtype, enabled=dtype != torch.float32):
                projections = network(clips.flatten(0, 1)).float()
            loss = criterion(projections[::2], projections[1::2])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    train(WARM_UP_STEPS)
    start = time.perf_counter()
    train(TIMED_STEPS)
    seconds = time.perf_counter() - start
    return TIMED_STEPS * 2 * recipe.run.batch_size / seconds


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    options = build_speed_parser(__doc__, default_device=None).parse_args()
    tune_for_throughput(CPU)
    with benchmark_folder() as folder:
        data = prepare_speed_data(options, folder)
        result = vclcli.bench(RECIPE, data.folder, seconds=BENCH_SECONDS, device="cpu")
        paths = [data.paths[video] for video in data.samples("train").video_indices]
        recipe = resolve_recipe(RECIPE, find_recipe(RECIPE).values(), RECIPE, {})
        plain_rate = measure_plain_loop(recipe, paths)

    vcl_rate = result.clips_per_second
    print(f"clips a second: vcl {vcl_rate:.0f}, model alone {result.model:.0f}, plain loop {plain_rate:.0f}")
    met = [
        check_at_least("per cent of the model's speed", 100 * vcl_rate / result.model, 85),
        check_at_least("times the plain loop's speed", vcl_rate / plain_rate, 3),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
