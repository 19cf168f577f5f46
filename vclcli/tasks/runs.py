"""Starts a run, or takes one up where it stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vclcli.data.layouts.split import footage_group
from vclcli.data.prepared import PreparedData, Sample, fingerprint
from vclcli.data.store import file_key
from vclcli.support import workspace
from vclcli.support.errors import UsageError, VclError
from vclcli.support.files import StrPath, absolute, exclusive
from vclcli.support.report import counted, log
from vclcli.tasks.inputs import open_data
from vclcli.training import run_folder
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, explained_out_of_memory
from vclcli.training.health import Tag
from vclcli.training.loop import train
from vclcli.training.recipe import LENGTH_KEYS, MACHINE_KEYS, Recipe, resolve
from vclcli.training.recipe_file import RecipeFile


@dataclass(frozen=True)
class RunRequest:
    file: RecipeFile
    values: dict[str, str]
    overrides: dict[str, object]
    data: StrPath | None
    out: StrPath | None
    resume: bool
    overwrite: bool


def carry_out(request: RunRequest, began: float) -> Checkpoint:
    folder = absolute(request.out) if request.out else None
    if request.resume:
        if (
            request.file.path.name == run_folder.RECIPE
            and request.file.path.with_name(workspace.RUN_MARKER).exists()
        ):
            folder = folder or request.file.path.parent
        folder = folder or run_folder.latest_run_of(request.file.name)
        if folder and (folder / workspace.RUN_MARKER).exists():
            with exclusive(folder, "pretrain"):
                return _resume(request, folder, began)
        log.info("There is no checkpoint to resume, so the run starts at step 0.")
    return _start(request, folder, began)


def _start(request: RunRequest, folder: Path | None, began: float) -> Checkpoint:
    recipe = resolve(request.file.name, request.values, request.file.path, request.overrides)
    choose_device(recipe.run.device)
    data = open_data(request.data)
    samples = _training_samples(data)
    folder = folder or workspace.new_folder(workspace.home() / "runs" / recipe.name)
    with exclusive(folder, "pretrain"):
        if not request.overwrite:
            run_folder.check_free(folder)
        entries = " ".join(dict.fromkeys(file_key(sample.entry) for sample in samples))
        state = Checkpoint(
            folder / workspace.RUN_MARKER,
            recipe,
            str(data.folder),
            fingerprint(samples),
            entries,
            request.values,
        )
        state.path.unlink(missing_ok=True)
        _train(state, data, samples, began)
    return state


def _resume(request: RunRequest, folder: Path, began: float) -> Checkpoint:
    state = Checkpoint.load(folder)
    state.recipe = _resumed_recipe(state, request)
    data = open_data(request.data or state.data)
    samples = _training_samples(data)
    if fingerprint(samples) != state.fingerprint:
        raise VclError(
            f"{data.folder}: its training videos are not those that {folder} began with. Give the same "
            "--data, or start a new run without --resume."
        )
    state.data = str(data.folder)
    if _budget(state, samples, began).used_up_before(state.step):
        log.info("%s has already finished. Give more --steps or --minutes to train on.", folder)
    else:
        log.info("Resuming at step %d.", state.step)
        _train(state, data, samples, began)
    return state


def _resumed_recipe(state: Checkpoint, request: RunRequest) -> Recipe:
    """The run's own settings. Only its length and those of the machine may change."""
    stored = state.recipe.flat()
    fix = "Resume it as it was started, or start a new run without --resume."
    own_copy = request.file.path == state.path.with_name(run_folder.RECIPE)
    if request.file.name != state.recipe.name and not own_copy:
        raise UsageError(
            f"{state.path.parent}: it is a run of '{state.recipe.name}', not '{request.file.name}'. {fix}"
        )
    # A shipped recipe may change between versions, and its runs must still resume.
    edits = {} if request.file.shipped else _edits(request, stored if own_copy else state.file_values, stored)
    recipe = resolve(state.recipe.name, stored | edits, state.path, request.overrides)
    if not own_copy:
        state.file_values = request.values
    for key, value in recipe.flat().items():
        if value != stored.get(key) and key not in LENGTH_KEYS + MACHINE_KEYS:
            raise UsageError(f"{state.path.parent}: its {key} is {stored.get(key)}, not {value}. {fix}")
    return recipe


def _edits(
    request: RunRequest, earlier: Mapping[str, object], stored: Mapping[str, object]
) -> dict[str, object]:
    """The settings that the recipe's file gives differently, now that it no longer holds `earlier`."""
    length = {key: stored[key] for key in LENGTH_KEYS}
    switch = {"paper": stored["paper"]}
    old, new = (
        resolve(
            "", values if values.keys() & length else {**values, **length}, request.file.path, switch
        ).flat()
        for values in (earlier, request.values)
    )
    changed = {key for key in new if new[key] != old.get(key)}
    return {key: new[key] for key in (changed.union(length) if changed & length.keys() else changed)}


def _training_samples(data: PreparedData) -> list[Sample]:
    samples = data.samples("train")
    if len(samples) < 2:
        raise VclError(
            f"{data.folder}: it has {counted(len(samples), 'training sample')}, and telling samples apart "
            "takes at least 2. Add videos, or cut them up with `vcl prepare --segment SECONDS`."
        )
    return samples


def _budget(state: Checkpoint, samples: list[Sample], began: float) -> Budget:
    settings = state.recipe.run
    return Budget(settings.step_limit(len(samples)), settings.minutes, state.seconds, began)


def _tag(data: PreparedData, sample: Sample) -> Tag:
    path = data.paths[sample.video]
    return Tag(data.labels[sample.video], footage_group(Path(path), sample.group) or path)


def _train(state: Checkpoint, data: PreparedData, samples: list[Sample], began: float) -> None:
    device = choose_device(state.recipe.run.device)
    run_folder.write_recipe(state.path.parent, state.recipe)
    log.info("Recipe %s, %s, into %s", state.recipe.name, counted(len(samples), "sample"), state.path.parent)
    fix = "Lower workers or memory_gb with --set and --resume, or start again with a lower batch_size."
    with explained_out_of_memory(fix):
        train(state, samples, [_tag(data, each) for each in samples], _budget(state, samples, began), device)
