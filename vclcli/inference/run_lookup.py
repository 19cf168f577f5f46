"""Finds the run that a command works on: the one that was named, or the workspace's newest that suits."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vclcli.inference.abilities import RECOMMENDED_WEIGHTS, suggest_pretrained, suggest_training
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.methods.networks import Ability
from vclcli.support import workspace
from vclcli.support.errors import NoModelError, UsageError, VclError
from vclcli.support.files import StrPath, absolute_path
from vclcli.support.reporting import format_truncated_list, log
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.monitor import has_collapsed
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import resolve_recipe

_PRETRAIN_FIX = "Run `vcl pretrain quick`, or give --checkpoint."


def find_run(named: StrPath | None, *verbs: str, fix: str = _PRETRAIN_FIX) -> Path:
    """Returns the named run, or else the workspace's newest healthy one.

    Args:
        named: The path that the user gave, or None.
        verbs: The verbs whose runs may be chosen, in order of preference. With none, any run may be.
        fix: The sentence that ends the error message if there is no such run.
    """
    if named is not None:
        return absolute_path(named)
    runs = workspace.list_newest_first(workspace.CHECKPOINT_FILE)
    if not runs:
        raise UsageError(f"{workspace.home()}: no run here. {fix}")
    if not verbs:
        return _choose_healthy_run(runs)
    candidates = _filter_by_verb(runs, verbs)
    if not candidates:
        raise UsageError(f"{workspace.home()}: no run of `vcl {verbs[0]}` here. {fix}")
    return _choose_healthy_run(candidates)


def find_run_with_ability(named: StrPath | None, ability: Ability) -> Path:
    """Returns the named run, or else the workspace's newest healthy one whose method has this ability."""
    if named is not None:
        return absolute_path(named)
    runs = workspace.list_newest_first(workspace.CHECKPOINT_FILE)
    if ability == "video":
        candidates = _filter_by_verb(runs, ("pretrain", "finetune"))
    else:
        candidates = [run for run in runs if _has_ability(run, ability)]
    if candidates:
        return _choose_healthy_run(candidates)
    raise _build_no_run_error(ability)


def format_run_names(checkpoints: list[Path]) -> list[str]:
    """Returns each run's folder name, or its relative path where two runs have the same name."""
    paths = [path.parent if path.name == workspace.CHECKPOINT_FILE else path for path in checkpoints]
    name_counts = Counter(path.name for path in paths)
    return [path.name if name_counts[path.name] == 1 else os.path.relpath(path) for path in paths]


def _build_no_run_error(ability: Ability) -> UsageError:
    advice = _PRETRAIN_FIX if ability == "video" else suggest_training(ability)
    message = f"{workspace.home()}: no run here suits this. {advice}".strip()
    flags = ["--weights", RECOMMENDED_WEIGHTS]
    if ability == "classes":
        message += f" {suggest_pretrained()} It needs the names of your --classes."
        return NoModelError(message, [*flags, "--classes", "NAME", "--classes", "OTHER"])
    if ability in ("video", "image", "text", "grounding"):
        return NoModelError(f"{message} {suggest_pretrained()}", flags)
    return UsageError(message)


def _filter_by_verb(runs: list[Path], verbs: Sequence[str]) -> list[Path]:
    verb_of_run = {run: _read_method_class(run).cli_verb for run in runs}
    return [run for verb in verbs for run in runs if verb_of_run[run] == verb]


def _has_ability(run: Path, ability: Ability) -> bool:
    method = _read_method_class(run)
    if ability in method.abilities or ability not in ("image", "text"):
        return ability in method.abilities
    with suppress(VclError):
        file = find_recipe(run / workspace.RECIPE_FILE)
        settings = resolve_recipe(file.name, file.values(), run, {}).run
        if ability == "text":
            return bool(settings.text_weights)
        return method.cli_verb != "track" and settings.reads_stills
    return False


def _choose_healthy_run(runs: list[Path]) -> Path:
    """Returns the first healthy run. If none is, it returns the first, and opening that reports the fault."""
    chosen = runs[0]
    if len(runs) > 1:
        chosen = next((run for run in runs if _is_healthy(run)), runs[0])
    skipped = [run.name for run in runs[: runs.index(chosen)]]
    if skipped:
        log.info("Passed over as unfinished, collapsed or unreadable: %s.", format_truncated_list(skipped))
    log.info("Run: %s", chosen)
    return chosen


def _is_healthy(run: Path) -> bool:
    with suppress(VclError):
        checkpoint = Checkpoint.load(run)
        return checkpoint.finished and not has_collapsed(run, checkpoint.step)
    return False


def _read_method_class(run: Path) -> type[Method]:
    """Returns the run's method, or the base class if that is unknown or not installed."""
    # The recipe is read in place of the checkpoint, which is slow to load.
    with suppress(VclError):
        name = find_recipe(run / workspace.RECIPE_FILE).values().get("method", "")
        return METHODS.get(name.lower(), Method)
    return Method
