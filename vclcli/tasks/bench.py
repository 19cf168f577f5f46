"""The verb `bench`: times a recipe's loader and its model separately, to find the bottleneck."""

import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, NamedTuple

import torch

from vclcli.data.loading.batches import Batch, TrainLoader
from vclcli.data.loading.prefetch import ITEMS_AHEAD
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.machine import available_cpu_count
from vclcli.training.device import (
    choose_device,
    choose_precision,
    translate_compile_errors,
    translate_oom_errors,
    tune_for_throughput,
)
from vclcli.training.networks import build_method
from vclcli.training.plans.prepared import TRAIN_OOM_HINT, PreparedSetPlan, setup_train_loader
from vclcli.training.recipes.files import DEFAULT_RECIPE, find_recipe, merge_overrides
from vclcli.training.recipes.run_settings import RunSettings
from vclcli.training.step import StepRunner

_MAX_SECONDS = 3600
_WARMUP_STEPS = 3
_MIN_ROUNDS = 3
_MAX_TURN_SECONDS = 0.3  # The measurements take short turns, so that other load affects all of them alike.
_PREFETCHED_BATCHES_PER_WORKER = 2
_LOADER_BOUND_BELOW = 0.8  # If training has less than this fraction of the model's rate, the loader is slow.


@dataclass(frozen=True)
class BenchResult:
    """The throughput of a recipe's loader and model, and what limits it.

    Attributes:
        recipe: The recipe's name.
        device: The device that the model ran on, such as `cpu` or `cuda:0`.
        in_memory: Whether the decoded frames are held in memory, and not streamed from disk.
        loader: The rate of reading and augmenting clips with no model, in clips per second.
        model: The rate of training steps on a batch that is already loaded, in clips per second.
        clips_per_second: The rate of both together, as in training, in clips per second.
        held_back_by: The bottleneck. It is `loader` if training reaches less than 80% of the model's rate,
            and otherwise `model`.
        advice: Changes that would speed up the bottleneck, one sentence each.
    """

    recipe: str
    device: str
    in_memory: bool
    loader: float
    model: float
    clips_per_second: float
    held_back_by: Literal["loader", "model"]
    advice: list[str]


class _Rates(NamedTuple):
    """Throughputs in clips per second."""

    loader: float
    model: float
    training: float


@translate_os_errors
def bench(
    recipe: StrPath | None = None,
    data: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    seconds: float = 15.0,
    device: str | None = None,
    paper: bool = False,
) -> BenchResult:
    """Finds out whether the data loader or the model limits a recipe's training speed. It writes no run.

    Args:
        recipe: The name of a built-in recipe for `pretrain`, or the path of a recipe file. The default is
            the one that `pretrain` would choose.
        data: The folder of a prepared set. The default is the workspace's newest.
        weights: Pretrained weights, named as for `load`. They choose the network to time.
        settings: Recipe keys and the values that replace the recipe's own, as with `--set`.
        seconds: Roughly how long to measure for, in seconds, up to 3600.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`. The default is the recipe's.
        paper: Whether to use the settings of the method's paper, which the recipe holds as `paper.KEY`.

    Returns:
        The three rates, the bottleneck, and advice on what to change.
    """
    require(0 < seconds <= _MAX_SECONDS, f"--seconds must be above 0, and at most {_MAX_SECONDS}.")
    file = find_recipe(DEFAULT_RECIPE if recipe is None else recipe)
    overrides = merge_overrides(settings, device=device, paper=paper, weights=weights)
    plan = PreparedSetPlan(auto_size=recipe is None)
    resolved = plan.initialize(file, file.values(), overrides).recipe
    torch_device = choose_device(resolved.run.device)
    training_set = plan.load_data(data, resolved, None)
    resolved = plan.finalize_recipe(resolved, file, overrides, training_set)

    tune_for_throughput(torch_device)
    with translate_oom_errors(TRAIN_OOM_HINT), translate_compile_errors():
        method = build_method(resolved, training_set.num_samples, torch_device)
        loader = setup_train_loader(resolved, method, training_set.samples, torch_device)
        step_runner = StepRunner(method, resolved.run, torch_device, loader.shard)
        rates = _measure_rates(loader, step_runner, resolved.run, torch_device, seconds)

    is_loader_bound = rates.training < _LOADER_BOUND_BELOW * rates.model
    # If a method trains at a size of its own, the recipe's sizes change only the finished model.
    can_resize = not method.train_size_overrides
    if is_loader_bound:
        advice = _advise_on_loader(resolved.run, loader, can_resize=can_resize)
    else:
        advice = _advise_on_model(resolved.run, torch_device, can_resize=can_resize)
    return BenchResult(
        recipe=resolved.name,
        device=str(torch_device),
        in_memory=loader.in_memory,
        loader=rates.loader,
        model=rates.model,
        clips_per_second=rates.training,
        held_back_by="loader" if is_loader_bound else "model",
        advice=advice,
    )


def _measure_rates(
    loader: TrainLoader, step_runner: StepRunner, settings: RunSettings, device: torch.device, seconds: float
) -> _Rates:
    """Times the loader, the model and both in turn, for about `seconds`, and returns their mean rates."""
    if loader.in_memory:
        # The warm-up decodes all of these few samples, so the rates are those after the first epoch.
        loader = replace(loader, sample_indices=loader.sample_indices[: _WARMUP_STEPS * loader.batch_size])
    steps = itertools.count()
    learning_rate = settings.learning_rate / 10  # There is no schedule here to warm the rate up.

    def train_on(batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            step_runner.train_step(batch, next(steps), 0.0, learning_rate)
            yield batch

    turn_seconds = min(_MAX_TURN_SECONDS, seconds / _MIN_ROUNDS / len(_Rates._fields))
    # Workers load these batches while something else is being timed, so they must not be counted.
    prefetched = _PREFETCHED_BATCHES_PER_WORKER * loader.num_workers
    if device.type == "cuda":
        prefetched += ITEMS_AHEAD
    rounds: list[_Rates] = []
    with closing(loader.iter_from(0, device, step_runner.dtype)) as stream:
        for _ in range(_WARMUP_STEPS):
            loaded_batch = next(train_on(stream))
        end_time = time.monotonic() + seconds
        while len(rounds) < _MIN_ROUNDS or time.monotonic() < end_time:
            loader_rate = _time_batches(stream, prefetched, turn_seconds, device)
            model_rate = _time_batches(train_on(itertools.repeat(loaded_batch)), 0, turn_seconds, device)
            training_rate = _time_batches(train_on(stream), prefetched, turn_seconds, device)
            rounds.append(_Rates(loader_rate, model_rate, training_rate))
    return _Rates(
        loader=round(fmean(rates.loader for rates in rounds), 1),
        model=round(fmean(rates.model for rates in rounds), 1),
        training=round(fmean(rates.training for rates in rounds), 1),
    )


def _time_batches(batches: Iterator[Batch], num_skipped: int, seconds: float, device: torch.device) -> float:
    """Returns the clips per second that `batches` yields over `seconds`, or over at least one batch."""
    for _ in range(num_skipped):
        next(batches)
    start_time = _wait_and_read_clock(device)
    num_clips = 0
    while num_clips == 0 or time.perf_counter() < start_time + seconds:
        num_clips += next(batches).shape.numel()
    return num_clips / (_wait_and_read_clock(device) - start_time)


def _wait_and_read_clock(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def _advise_on_loader(settings: RunSettings, loader: TrainLoader, *, can_resize: bool) -> list[str]:
    advice = []
    if not loader.in_memory:
        decoded_gb = sum(reader.estimate_decoded_bytes() for reader in loader.readers.values()) / 1e9
        with_margin = 1.05 * decoded_gb + 0.1
        advice.append(f"Hold the frames in memory, if there is room: --set memory_gb={with_margin:.1f}")
        if loader.num_workers < available_cpu_count():
            advice.append(f"Decode on all cores: --set workers={available_cpu_count()}")
    if can_resize:
        if not loader.in_memory:
            advice.append(
                f"Store smaller frames, which decode faster: vcl prepare --size {settings.short_side}"
            )
        if settings.short_side > settings.size:
            advice.append(f"Crop from smaller frames: --set read_size={settings.size}")
        advice.append("Or train a larger backbone, which costs little while the model waits")
    if not advice:
        advice.append("The frames are small, and in memory. Only more cores would load them faster")
    return advice


def _advise_on_model(settings: RunSettings, device: torch.device, *, can_resize: bool) -> list[str]:
    advice = []
    if device.type == "cuda":
        if not settings.compile:
            advice.append("Compile the backbone and the augmentation: --set compile=true")
        if torch.cuda.device_count() > 1:
            advice.append(f"Use every GPU: --devices {torch.cuda.device_count()}")
    else:
        advice.append("Use a CUDA GPU, or more machines under torchrun")
    if settings.precision == "fp32" and choose_precision("auto", device) == torch.bfloat16:
        advice.append("This hardware has bfloat16: --set precision=bf16")
    if settings.chunk_clips:
        advice.append("If memory allows, run each clip once, not twice: --set chunk_clips=0")
    if can_resize:
        advice.append(
            f"Or lower size ({settings.size}) or frames ({settings.frames}), or choose a smaller backbone"
        )
    if not advice:
        advice.append("The model is compiled already. Only more or faster GPUs would speed it up")
    return advice
