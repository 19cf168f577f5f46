"""Trains an experiment: one run for each combination of recipes, values of keys and seeds."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from vclcli.support import distributed, workspace
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.reporting import format_truncated_list, log, quiet
from vclcli.tasks.pretrain.pretrain import PretrainResult
from vclcli.training.batches import FrameCaches
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.networks import build_method
from vclcli.training.plans.prepared import PreparedSetPlan
from vclcli.training.recipes.files import DEFAULT_RECIPE, find_recipe, merge_overrides, normalize_key
from vclcli.training.recipes.schema import DURATION_KEYS, MACHINE_KEYS, Recipe, resolve_recipe
from vclcli.training.runner import RunRequest, start_or_resume

_UNSAFE_IN_NAMES = re.compile(r"[^\w.=+-]+")
_MAX_VALUE_LENGTH = 40


@dataclass(frozen=True)
class _PlannedRun:
    """A run whose settings have been checked.

    Attributes:
        name: The name of its folder.
        request: What to train. It does not say yet where.
        recipe: The recipe that the request resolves to.
        fingerprint: The digest of the training samples.
    """

    name: str
    request: RunRequest
    recipe: Recipe
    fingerprint: str


@distributed.distributed_entrypoint
def experiment(
    recipes: StrPath | Sequence[StrPath] | None = None,
    data: StrPath | None = None,
    out: StrPath | None = None,
    *,
    seeds: Sequence[int] = (),
    sweep: Mapping[str, Sequence[object]] | None = None,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    devices: int | None = None,
    paper: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> list[PretrainResult]:
    """Pretrains one run for each combination of recipes, values of keys and seeds, up to 500.

    The settings of all runs are checked before the first begins. The same call again keeps the finished runs
    and carries on the others. In one process, a run that fails is reported after the others have trained.

    Args:
        recipes: Names of recipes, or paths of recipe files. The default is that of `pretrain`.
        data: The folder of a prepared set. The default is the workspace's newest.
        out: The folder that holds the runs' folders. The default is the workspace's `runs`.
        seeds: The random seeds. The default is each recipe's own.
        sweep: The values to try for some recipe keys, such as `{"temperature": [0.1, 0.2]}`.
        weights: Pretrained weights to start from, named as for `load`.
        settings: Recipe keys and the values that replace the recipes' own, as with `--set`.
        steps: The number of optimiser steps of each run. It replaces the recipes' durations.
        minutes: The time for each run, in minutes, including loading.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`. The default is the recipes'.
        devices: The number of processes that train each run together, one for each GPU. The default is one.
        paper: Whether to use the settings of each method's paper.
        resume: Whether runs that differ only in their duration train on to the new one.
        overwrite: Whether to train every run anew.

    Returns:
        One result for each run. The seeds vary fastest, and the recipes slowest.
    """
    require(not (resume and overwrite), "--resume keeps a run and --overwrite replaces it. Give only one.")
    common = merge_overrides(
        settings, steps=steps, minutes=minutes, device=device, paper=paper, weights=weights
    )
    axes = _build_axes(sweep or {}, seeds, common)
    named_recipes: list[StrPath | None] = [*dict.fromkeys(as_path_list(recipes))] or [None]
    num_runs = len(named_recipes) * math.prod(len(values) for values in axes.values())
    limit = workspace.MAX_EXPERIMENT_RUNS
    require(num_runs <= limit, f"{num_runs:,} runs are over the limit of {limit}. Try fewer values.")

    runs: list[_PlannedRun] = []
    for recipe in named_recipes:
        runs += _plan_runs(recipe, runs[0].request.data if runs else data, common, axes)
    name, count = Counter(run.name.lower() for run in runs).most_common(1)[0]
    require(count == 1, f"{count} runs would be named {name}. Rename a recipe's file, or drop a value.")

    folder = absolute_path(out) if out else None
    if folder:
        is_other = folder.is_file() or (folder / workspace.CHECKPOINT_FILE).exists()
        require(not is_other, f"{folder}: it is a file or a single run. Choose another --out.")
        for run in runs:
            _choose_folder(run, folder, resume=resume, overwrite=overwrite)
    return _train_all(runs, folder, resume=resume, overwrite=overwrite)


def _build_axes(
    sweep: Mapping[str, Sequence[object]], seeds: Sequence[int], common: Mapping[str, object]
) -> dict[str, list[object]]:
    """Returns the different values of each key that varies. `seed` comes last."""
    axes: dict[str, list[object]] = {}
    seed_axis = [] if isinstance(seeds, Sized) and len(seeds) == 0 else [("seed", seeds)]
    for given_key, given in [*sweep.items(), *seed_axis]:
        key = normalize_key(given_key)
        values = given.tolist() if isinstance(given, np.ndarray) else given
        require(key not in common and key not in axes, f"{key} is given twice. Give all its values at once.")
        require(
            isinstance(values, list | tuple | range)
            and len(values) > 0
            and all(isinstance(value, Hashable) for value in values),
            f"The sweep of {key} needs a list of single values, such as [1, 2].",
        )
        axes[key] = list(dict.fromkeys(values))
    return dict(sorted(axes.items(), key=lambda item: item[0] == "seed"))


def _plan_runs(
    named_recipe: StrPath | None,
    data: StrPath | None,
    common: Mapping[str, object],
    axes: Mapping[str, list[object]],
) -> list[_PlannedRun]:
    """Returns the runs of one recipe, or raises the error that one of them would meet as it starts."""
    file = find_recipe(DEFAULT_RECIPE if named_recipe is None else named_recipe)
    runs: list[_PlannedRun] = []
    for index, values in enumerate(product(*axes.values())):
        varied = dict(zip(axes, values, strict=True))
        name = "_".join([file.name, *(_format_setting(*item) for item in varied.items())])
        plan = PreparedSetPlan(auto_size=named_recipe is None)
        request = RunRequest(plan, file, merge_overrides({**common, **varied}), data, None, False, False)
        try:
            if "seed" in axes and index % len(axes["seed"]) > 0:  # Only its seed is new.
                recipe = resolve_recipe(file.name, runs[-1].recipe.to_dict(), name, {"seed": varied["seed"]})
                runs.append(_PlannedRun(name, request, recipe, runs[-1].fingerprint))
            else:
                runs.append(_check_run(name, request, plan))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from error
        data = runs[-1].request.data
    return runs


def _format_setting(key: str, value: object) -> str:
    return _UNSAFE_IN_NAMES.sub("-", f"{key}={str(value)[-_MAX_VALUE_LENGTH:]}")


def _check_run(name: str, request: RunRequest, plan: PreparedSetPlan) -> _PlannedRun:
    """Resolves a run's recipe and builds its method, without training it."""
    file, overrides = request.recipe_file, request.overrides
    with quiet():
        recipe = plan.initialize(file, file.values(), overrides).recipe
        data = plan.load_data(request.data, recipe, None)
        recipe = plan.finalize_recipe(recipe, file, overrides, data)
        build_method(recipe, data.num_samples, torch.device("cpu"))
    # All runs learn from this set, even if a newer one is prepared in the meantime.
    return _PlannedRun(name, replace(request, data=plan.data_folder), recipe, data.fingerprint)


def _choose_folder(run: _PlannedRun, out: Path | None, *, resume: bool, overwrite: bool) -> Path:
    """Returns a folder that is free or holds this very run. Only the workspace has others to fall back on."""
    if out is None:
        candidates = workspace.iter_numbered_paths(workspace.home() / "runs" / run.name)
        return next(folder for folder in candidates if not _describe_difference(run, folder, resume=resume))
    folder = out / run.name
    difference = "" if overwrite else _describe_difference(run, folder, resume=resume)
    require(
        not difference,
        f"{folder}: it holds another run, in which {difference}. Replace the runs with --overwrite, or "
        "choose another --out. To change only their duration, add --resume.",
    )
    return folder


def _describe_difference(run: _PlannedRun, folder: Path, *, resume: bool) -> str:
    """Says how the run in a folder differs from the planned one. It is "" if none is there, or none does."""
    if not (folder / workspace.CHECKPOINT_FILE).exists():
        return ""
    stored = Checkpoint.load(folder)
    if stored.fingerprint != run.fingerprint:
        return "the training videos differ"
    free_keys = MACHINE_KEYS + DURATION_KEYS if resume else MACHINE_KEYS
    stored_values = stored.recipe.to_dict()
    for key, value in run.recipe.to_dict().items():
        if key not in free_keys and stored_values.get(key) != value:
            return f"{key} is {stored_values.get(key)}, not {value}"
    return ""


def _train_all(
    runs: list[_PlannedRun], out: Path | None, *, resume: bool, overwrite: bool
) -> list[PretrainResult]:
    distributed.pop_start_time()  # The checks do not count against the first run's minutes.
    is_alone = distributed.world_size() == 1
    # Against the clock, a run that found its frames decoded would gain steps on the first.
    shares_frames = is_alone and all(run.recipe.run.minutes is None for run in runs)
    frame_caches: FrameCaches | None = {} if shares_frames else None
    results = []
    failures: dict[str, VclError] = {}
    for number, run in enumerate(runs, 1):
        log.info("Run %d of %d: %s", number, len(runs), run.name)
        folder = _choose_folder(run, out, resume=resume, overwrite=overwrite)
        assert isinstance(run.request.plan, PreparedSetPlan)
        request = replace(
            run.request,
            plan=replace(run.request.plan, frame_caches=frame_caches),
            out=folder,
            resume=not overwrite and (folder / workspace.CHECKPOINT_FILE).exists(),
            overwrite=overwrite,
        )
        try:
            results.append(PretrainResult.of(start_or_resume(request, distributed.pop_start_time())))
        except VclError as error:
            if not is_alone:  # The other processes may no longer be listening.
                raise
            log.warning("%s failed: %s", run.name, error)
            failures[run.name] = error
    if failures:
        name, cause = next(iter(failures.items()))
        raise VclError(
            f"{len(failures)} of {len(runs)} runs failed ({format_truncated_list(list(failures))}), and any "
            f"others are finished. {name}: {cause}"
        )
    return results
