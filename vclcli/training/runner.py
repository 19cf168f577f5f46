"""Starts a run, or resumes one from its checkpoint. Every verb that trains goes through `start_or_resume`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vclcli.support import distributed, workspace
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath, absolute_path, lock_folder
from vclcli.support.reporting import log, quiet
from vclcli.training import run_folder
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device
from vclcli.training.networks import build_method
from vclcli.training.plans.base import Initialization, TrainingData, TrainingPlan
from vclcli.training.pretrained.hf_folder import remove_hf_prefix
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.schema import DURATION_KEYS, Recipe
from vclcli.training.resume import update_recipe_for_resume


@dataclass(frozen=True)
class RunRequest:
    """What a command asks of a run.

    Attributes:
        plan: The verb's own decisions.
        recipe_file: The recipe.
        overrides: The recipe keys that were given on the command line.
        data: The data that the command names, if any. Only the plan interprets it.
        out: The run's folder. With None, it is in the workspace and named after the recipe.
        resume: Whether to carry on the run in `out`, or else the newest run of this recipe.
        overwrite: Whether to replace the run in `out`.
    """

    plan: TrainingPlan[Any]
    recipe_file: RecipeFile
    overrides: dict[str, object]
    data: StrPath | None
    out: StrPath | None
    resume: bool
    overwrite: bool


def start_or_resume(request: RunRequest, start_time: float) -> Checkpoint:
    """Trains a run to its end, with its folder locked.

    Args:
        request: What to train, and where.
        start_time: When the command began, on the monotonic clock. A limit in minutes counts from then.

    Returns:
        The run's final state, which has been saved.
    """
    require(
        not (request.resume and request.overwrite),
        "--resume keeps a run and --overwrite replaces it. Give only one.",
    )
    folder = absolute_path(request.out) if request.out else None
    distributed.begin_run()
    # When a launcher restarts its processes, they resume the run that they had begun.
    restarted = run_folder.find_run_by_ids(distributed.get_run_ids(), folder)
    if restarted:
        folder = restarted
        request = replace(request, resume=True, overwrite=False)
    if request.resume:
        folder = folder or _find_run_to_resume(request.recipe_file)
        if folder and (folder / workspace.CHECKPOINT_FILE).exists():
            with lock_folder(folder, request.plan.verb):
                return _resume(request, folder, start_time)
        log.info("There is no checkpoint to resume, so the run starts at step 0.")
    return _start(request, folder, start_time)


def _find_run_to_resume(file: RecipeFile) -> Path | None:
    if file.path.name == workspace.RECIPE_FILE and file.path.with_name(workspace.CHECKPOINT_FILE).exists():
        return file.path.parent
    return run_folder.find_latest_run(file.name)


def _start(request: RunRequest, folder: Path | None, start_time: float) -> Checkpoint:
    plan = request.plan
    file = request.recipe_file
    values = file.values()
    initialization = plan.initialize(file, values, request.overrides)
    choose_device(initialization.recipe.run.device)  # A wrong device is refused before the data is read.
    data = plan.load_data(request.data, initialization.recipe, None)
    recipe = plan.finalize_recipe(initialization.recipe, file, request.overrides, data)
    weights = _build_initial_weights(recipe, data, initialization)

    folder = folder or workspace.create_unique_folder(workspace.home() / "runs" / recipe.name)
    inputs = [initialization.origin, remove_hf_prefix(recipe.run.weights or "")]
    # The folder is checked before the lock creates it, and again once no other run can be starting there.
    run_folder.check_run_folder(folder, file.path, inputs, overwrite=request.overwrite)
    with lock_folder(folder, plan.verb):
        run_folder.check_run_folder(folder, file.path, inputs, overwrite=request.overwrite)
        state = Checkpoint(
            path=folder / workspace.CHECKPOINT_FILE,
            recipe=recipe,
            fingerprint=data.fingerprint,
            file_values=values,
            classes=list(data.classes),
            origin=initialization.origin,
            sample_count=data.num_samples,
            weights=weights,
        )
        state.add_trained_on(initialization.trained_on)
        plan.record_data(state, data)
        _train(plan, state, data, start_time)
        plan.finish(state, data)
    return state


def _build_initial_weights(recipe: Recipe, data: TrainingData, start: Initialization) -> dict[str, Tensor]:
    """Returns the method's state dict, or an empty one if the recipe's seed alone decides the weights."""
    if start.init_weights is None:
        return {}
    others = start.load_other_weights()
    cpu = torch.device("cpu")
    with quiet():  # The method is built again for training, and logs then what it has adapted.
        method = build_method(
            recipe, data.num_samples, cpu, len(data.classes), data.labels, start.init_weights, others
        )
    return method.state_dict() | others


def _resume(request: RunRequest, folder: Path, start_time: float) -> Checkpoint:
    plan = request.plan
    state = Checkpoint.load(folder)
    plan.check_resumable(state)
    earlier = state.recipe.run
    update_recipe_for_resume(state, request.recipe_file, request.overrides)
    same_duration = all(getattr(earlier, key) == getattr(state.recipe.run, key) for key in DURATION_KEYS)
    data = plan.load_data(request.data, state.recipe, state)
    if data.fingerprint != state.fingerprint:
        raise VclError(plan.explain_changed_data(state))

    if (state.finished and same_duration) or _build_budget(state, data, start_time).is_exhausted(state.step):
        log.info("%s has already finished. Give more --steps or --minutes to train on.", folder)
    else:
        log.info("Resuming at step %d.", state.step)
        _train(plan, state, data, start_time)
    plan.finish(state, data)
    return state


def _build_budget(state: Checkpoint, data: TrainingData, start_time: float) -> TrainingBudget:
    settings = state.recipe.run
    max_steps = settings.compute_max_steps(data.num_samples)
    return TrainingBudget(max_steps, settings.minutes, state.seconds, start_time)


def _train(plan: TrainingPlan[Any], state: Checkpoint, data: TrainingData, start_time: float) -> None:
    choose_device(state.recipe.run.device)  # Rank 0 refuses a wrong device before the other ranks start.
    log.info("The run learns from %s, and goes into %s", data.describe(), state.path.parent)
    plan.train(state, data, _build_budget(state, data, start_time))
