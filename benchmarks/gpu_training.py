"""Measures training and embedding on a CUDA GPU.

R3D-18 trains with `cvrl` on clips of 16x112x112 that stream from disk. Its peers are the bare torchvision
model on a batch that is already on the GPU, and a plain loop of PyAV and torchvision v2 round that same
model. Both have vcl's precision, memory layout and optimiser.

vcl's rates are those of real runs, with their logging, health checks and checkpoints.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, repeat
from pathlib import Path

import torch
from measure import benchmark_folder, build_speed_parser, check_at_least, prepare_speed_data, report_figure
from peers import iter_baseline_batches, open_with_pyav
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torchvision.models.video import r3d_18

import vclcli
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.embedder import Embedder
from vclcli.support.machine import available_cpu_count
from vclcli.training.device import choose_device, choose_precision, tune_for_throughput
from vclcli.training.metrics import read_metrics
from vclcli.training.networks import build_method
from vclcli.training.plans.prepared import setup_train_loader
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import Recipe, resolve_recipe
from vclcli.training.step import StepRunner

RESNET = {"backbone": "r3d_18", "view": "rgb", "frames": 16, "fps": 12.5, "size": 112, "read_size": 128}
FROM_DISK = RESNET | {"hue": 0.2, "crop_aspect": 2, "memory_gb": 0}
RESNET_MINUTES = 0.8
SMALL_STEPS = 1500
# In this part of a run's steps, cuDNN chooses its kernels, and the workers use up their head start.
UNTIMED_FRACTION = 0.1
TIMED_SECONDS = 3


def build_recipe(name: str, settings: dict[str, object]) -> Recipe:
    """Resolves a built-in recipe."""
    return resolve_recipe(name, find_recipe(name).values(), name, settings)


def measure_calls_per_second(call: Callable[[], object], warm_up: int = 10, least: int = 1) -> float:
    """Returns the rate of a function that gives the GPU work, over at least `least` calls."""
    for _ in range(warm_up):
        call()
    torch.cuda.synchronize()
    start = time.perf_counter()
    calls = 0
    while calls < least or time.perf_counter() < start + TIMED_SECONDS:
        call()
        calls += 1
    torch.cuda.synchronize()
    return calls / (time.perf_counter() - start)


def measure_run(recipe: Recipe, run: Path) -> float:
    """Returns a finished run's clips a second, from its log. The row that ends the run is left out."""
    rows = read_metrics(run)
    timed = [row for row in rows[:-1] if row["step"] >= UNTIMED_FRACTION * rows[-1]["step"]]
    if len(timed) < 2:
        sys.exit(f"{run.name} took only {rows[-1]['step']} steps, which are too few to time.")
    first, last = timed[0], timed[-1]
    return 2 * recipe.run.batch_size * (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])


def build_bare_step(batches: Iterator[Tensor], device: torch.device) -> Callable[[], None]:
    """Returns a function that trains torchvision's R3D-18 on the next clips, whose pairs are adjacent."""
    model = r3d_18(num_classes=128).to(device, memory_format=torch.channels_last_3d)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    dtype = choose_precision("auto", device)

    def step() -> None:
        clips = next(batches).to(device, non_blocking=True).contiguous(memory_format=torch.channels_last_3d)
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            projections = normalize(model(clips).float())
        logits = (projections @ projections.T / 0.2).fill_diagonal_(-torch.inf)
        loss = cross_entropy(logits, torch.arange(len(clips), device=device) ^ 1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def compare_resnet(data: PreparedData, run: Path, device: torch.device) -> list[bool]:
    """Trains R3D-18 into `run`, and checks its rate against the bare model's and the plain loop's."""
    recipe = build_recipe("cvrl", FROM_DISK)
    num_clips, frames, size = 2 * recipe.run.batch_size, recipe.run.frames, recipe.run.size
    clips = torch.randn(num_clips, frames, size, size, 3, device=device).movedim(-1, 1)
    bare = num_clips * measure_calls_per_second(build_bare_step(repeat(clips), device))
    vclcli.pretrain("cvrl", data.folder, run, settings=FROM_DISK, minutes=RESNET_MINUTES, device=str(device))
    ours = measure_run(recipe, run)

    paths = [data.paths[video] for video in data.samples("train").video_indices]
    batches = (pairs.flatten(0, 1) for pairs in iter_baseline_batches(paths, recipe, frames, open_with_pyav))
    # The workers finish their batches in bursts, so the timing covers whole rounds of them.
    workers = available_cpu_count()
    with closing(batches):
        plain = num_clips * measure_calls_per_second(
            build_bare_step(batches, device), 2 * workers, 4 * workers
        )

    report_figure("R3D-18, bare model, clips a second", bare)
    report_figure("R3D-18, plain loop, clips a second", plain)
    report_figure("R3D-18, vcl from disk, clips a second", ours)
    return [
        check_at_least("R3D-18, per cent of the bare model's rate", 100 * ours / bare, 90),
        check_at_least("R3D-18, times the plain loop's rate", ours / plain, 3),
    ]


def measure_step_alone(recipe: Recipe, data: PreparedData, device: torch.device) -> float:
    """Returns the clips a second of vcl's step, on a batch that is already on the GPU."""
    samples = data.samples("train")
    method = build_method(recipe, len(samples), device)
    loader = setup_train_loader(recipe, method, samples, device)
    runner = StepRunner(method, recipe.run, device, loader.shard)
    with closing(loader.iter_from(0, device, runner.dtype)) as batches:
        batch = next(batches)
    steps = count()
    return batch.shape.numel() * measure_calls_per_second(
        lambda: runner.train_step(batch, next(steps), 0, 1e-4)
    )


def time_small_network(data: PreparedData, run: Path, device: torch.device) -> None:
    """Prints the rates of `quick`: of its step alone, and of a whole run with the frames on the GPU."""
    recipe = build_recipe("quick", {})
    report_figure("quick, step alone, clips a second", measure_step_alone(recipe, data, device))
    vclcli.pretrain("quick", data.folder, run, steps=SMALL_STEPS, device=str(device))
    report_figure("quick, whole run, clips a second", measure_run(recipe, run))


def compare_embedding(data: PreparedData, run: Path, device: torch.device) -> bool:
    """Times the run's R3D-18 as it embeds the set, and checks float16's vectors against float32's."""
    model = vclcli.load(run, device=str(device))
    samples = data.samples()
    vectors = {}
    for name, precision in {"float32": "fp32", "float16": "auto"}.items():
        embedder = Embedder(model.settings.model_copy(update={"precision": precision}), device)
        embedder.embed([(run, model.encoder)], samples[:32])  # cuDNN chooses its kernels.
        start = time.perf_counter()
        (vectors[name],) = embedder.embed([(run, model.encoder)], samples)
        report_figure(
            f"R3D-18, embedding in {name}, videos a second", len(samples) / (time.perf_counter() - start)
        )
    lowest_cosine = float((vectors["float32"] * vectors["float16"]).sum(axis=1).min())
    return check_at_least("R3D-18, float16's lowest cosine to float32, per cent", 100 * lowest_cosine, 99.9)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    options = build_speed_parser(__doc__, default_device="cuda").parse_args()
    device = choose_device(options.device)
    tune_for_throughput(device)
    with benchmark_folder() as folder:
        data = prepare_speed_data(options, folder)
        met = compare_resnet(data, folder / "resnet", device)
        time_small_network(data, folder / "quick", device)
        met.append(compare_embedding(data, folder / "resnet", device))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
