"""Trains the recipe `appearance`, or opens such a run, and gives each detection its look."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from vclcli.methods.appearance import Appearance
from vclcli.support import workspace
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.files import StrPath, absolute
from vclcli.support.report import counted, log
from vclcli.tasks.tracking.association.settings import WITH_LOOKS
from vclcli.tasks.tracking.association.spaces import Reals
from vclcli.tasks.tracking.inputs import Inputs
from vclcli.tasks.tracking.learning.combination import Combination, fitted, trials
from vclcli.tasks.tracking.learning.feed import Lesson, LinkFeed, shown
from vclcli.tasks.tracking.learning.pseudo import pseudo_tracks
from vclcli.tasks.tracking.learning.shapes import Shapes
from vclcli.tasks.tracking.tracks import class_settings
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device
from vclcli.training.loop import train
from vclcli.training.recipe import Recipe, resolve
from vclcli.training.recipe_file import find_recipe

_AT_ONCE = 256


def add_looks(
    given: list[Inputs],
    checkpoint: StrPath | None,
    preset: str,
    changes: Mapping[str, object],
    training: Mapping[str, object],
    device_name: str,
) -> tuple[Path, dict[str, object]]:
    """Without a checkpoint, a run is trained. Returns it, and the tracker's keys that make use of looks."""
    began, device = time.monotonic(), choose_device(device_name)
    seen = [one for one in given if (one.pictures or one.lidar) and len(one.footage.detections)]
    require(bool(seen), "Appearance needs detections, and their pictures or scans. Give --video or --lidar.")
    require(
        preset.lower() == "vcl", f"--preset {preset} is a baseline that uses no appearance. Leave it out."
    )
    points = bool(seen[0].lidar)
    state = _opened(absolute(checkpoint), points) if checkpoint else None
    recipe = state.recipe if state else appearance_recipe(points, {**training, "device": device_name})
    shapes = [Shapes(one, recipe.run.short_side) for one in seen]
    if not state:
        lessons = [
            Lesson(found.frames, pseudo_tracks(one.footage, class_settings(found, preset, changes)), each)
            for one, each in zip(seen, shapes, strict=True)
            for found in [one.footage.detections]
        ]
        state = trained(recipe, lessons, device, began)
    method = state.method(2, device).eval()
    assert isinstance(method, Appearance)
    for one, each in zip(seen, shapes, strict=True):
        one.footage = replace(one.footage, looks=looks_of(method, recipe, each))
    if not checkpoint:
        pairs = [
            rows
            for one in seen
            for label, own in class_settings(one.footage.detections, preset, changes).items()
            for rows in trials(one.footage.of_class(label)[1], own)
        ]
        state.weights["combination"] = torch.tensor(fitted(np.concatenate([np.zeros((0, 4)), *pairs])))
        state.save()
    combination = Combination(*state.weights["combination"].tolist())
    return state.path.parent, {**WITH_LOOKS[points], **combination._asdict()}


def appearance_recipe(points: bool, overrides: Mapping[str, object]) -> Recipe:
    file = find_recipe("appearance")
    recipe = resolve(
        file.name, file.values() | ({"backbone": "pointnet"} if points else {}), file.path, overrides
    )
    recipe.refuse_unused(overrides)
    run = recipe.run
    fixed = (run.method, run.view, run.frames, run.weights, run.backbone == "pointnet") == (
        "appearance",
        "rgb",
        1,
        None,
        points,
    )
    require(
        fixed, "With --learn, method, view, frames and weights are fixed, and pointnet is for --lidar alone."
    )
    return recipe


def trained(recipe: Recipe, lessons: list[Lesson], device: torch.device, began: float) -> Checkpoint:
    feed = LinkFeed(recipe, lessons, device)
    if not feed.crowds:
        raise VclError(
            "No frame has two tracked objects, so there are none to tell apart. Leave out --learn."
        )
    folder = workspace.new_folder(workspace.home() / "runs" / recipe.name)
    count = sum(len(crowd) for _, crowd in feed.crowds)
    log.info("Recipe %s, %s, into %s", recipe.name, counted(count, "tracked detection"), folder)
    state = Checkpoint(folder / workspace.RUN_MARKER, recipe, "", "", "", {})
    budget = Budget(recipe.run.step_limit(count), recipe.run.minutes, 0.0, began)
    train(state, state.method(count, device), feed, feed, budget, device)
    return state


@torch.inference_mode()
def looks_of(method: Appearance, recipe: Recipe, shapes: Shapes) -> Reals:
    """Unit vectors (N, E), or 0 where a detection has no shape."""
    device, parts = method.combination.device, []
    for first in range(0, len(shapes.values), _AT_ONCE):
        clips = shown(np.array(shapes.values[first : first + _AT_ONCE]), recipe, device)
        parts.append(method.looks(method.encoder.encode(clips).pooled).cpu())
    return np.asarray(torch.cat(parts).numpy() * shapes.known[:, None])


def _opened(path: Path, points: bool) -> Checkpoint:
    state = Checkpoint.load(path)
    if state.recipe.run.method != "appearance" or not state.weights["combination"].any():
        raise UsageError(
            f"{state.path}: it is no finished run of `vcl track --learn`. Name one, or add --learn."
        )
    learned = "lidar points" if state.recipe.run.backbone == "pointnet" else "pictures"
    require(
        points == (learned != "pictures"),
        f"{state.path}: it has learned from {learned}. Use --learn for these.",
    )
    return state
