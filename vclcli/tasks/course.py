"""What a verb decides about its runs: their settings, first weights and samples. This one is `pretrain`'s."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vclcli.data.batches import TrainingBatches
from vclcli.data.in_use import StoreHold
from vclcli.data.layouts.groups import footage_group
from vclcli.data.prepared import PreparedData
from vclcli.data.samples import Samples
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.support import team
from vclcli.support.errors import VclError, require
from vclcli.support.report import counted, log
from vclcli.tasks.survey import let_study
from vclcli.training.budget import Budget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, choose_precision, explained_out_of_memory
from vclcli.training.feed import training_batches
from vclcli.training.health import MOST_CLIPS, Probe, Tag
from vclcli.training.loop import train
from vclcli.training.memory import check_step_fits
from vclcli.training.model import Filler
from vclcli.training.recipe import NO_VALUE, Recipe, resolve
from vclcli.training.recipe_file import RecipeFile, verb_for
from vclcli.training.sizing import sized
from vclcli.training.weights.sources import Weights

MOST_ENLARGED_SIZE = 512
OUT_OF_MEMORY = (
    "Hold fewer activations with --set chunk_clips=16, or lower workers or memory_gb. A large batch of "
    "nt_xent or info_nce gains from loss_tile=1024. A run carries on with these if you add --resume, and "
    "needs a new start for a lower batch_size, size or frames."
)


@dataclass(frozen=True)
class Material:
    samples: Samples
    tags: dict[int, Tag]  # of the few samples that the health probe reads
    classes: tuple[str, ...] = ()
    labels: tuple[int, ...] = ()  # each sample's class, or -1
    target_hold: StoreHold | None = None  # keeps the videos of a second set in its store

    @cached_property
    def fingerprint(self) -> str:
        taught = hashlib.sha256(ascii((self.classes, self.labels)).encode()).hexdigest()[:8]
        return self.samples.fingerprint() + (taught if self.classes else "")


@dataclass(frozen=True)
class Beginning:
    recipe: Recipe
    fill: Filler | None = None
    trained_on: Sequence[str] = ()  # the contents that the first weights have learned from
    origin: str = ""


@dataclass(kw_only=True)
class Course:
    sizes_itself: bool = False
    verb = "pretrain"
    target = ""  # a second prepared set
    from_scratch = False

    def begin(self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Beginning:
        named = str({**values, **overrides}.get("weights") or "")
        if named.lower() in NO_VALUE:
            require(
                "weights" not in overrides or "weights" in values,
                f"'{named}' names no weights. Name a model or a file.",
            )
            recipe = self.checked(file, values, overrides)
            require(
                recipe.run.backbone != "image_motion",
                f"{file.name}: it keeps an image model frozen. Name one, as in --weights resnet18.a1_in1k.",
            )
            return Beginning(recipe)
        weights = Weights(named)
        # A shipped recipe is sized for random weights. The user's own means what it says.
        method = METHODS[self.checked(file, values, {}).run.method] if file.shipped else Method
        given = {**({} if file.shipped and not method.needs_weights else values), **overrides}
        suited = weights.settings(given) | method.with_weights
        suited = {key: value for key, value in suited.items() if key not in given}
        recipe = self.checked(file, {**values, **suited}, overrides)
        settings = recipe.run.model_dump()
        if suited:
            log.info(
                "For %s: %s.", named, ", ".join(f"{key}={settings[key]}" for key in suited if settings[key])
            )
        return Beginning(recipe, weights.filler(recipe.run), weights.trained_on())

    def fitted(self, recipe: Recipe, file: RecipeFile, overrides: Mapping[str, Any], samples: int) -> Recipe:
        """Existing weights bring their own size."""
        if not self.sizes_itself or recipe.run.weights:
            return recipe
        return sized(file, overrides, samples, choose_device(recipe.run.device))

    def checked(self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Recipe:
        recipe = resolve(file.name, values, file.path, overrides)
        verb = verb_for(recipe.run.method)
        require(verb == self.verb, f"{file.path}: its method, {recipe.run.method}, is one for `vcl {verb}`.")
        return recipe

    def check_resumed(self, state: Checkpoint) -> None:
        verb = verb_for(state.recipe.run.method)
        require(verb == self.verb, f"{state.path.parent}: it is a run of `vcl {verb}`. Resume it with that.")

    def suits(self, data: PreparedData) -> bool:
        """Whether this set may be taken without being named."""
        return True

    def material(self, data: PreparedData, recipe: Recipe, target: str) -> Material:
        samples = data.samples("train")
        if len(samples) < 2:
            raise VclError(
                f"{data.folder}: it has {counted(len(samples), 'training sample')}, and telling samples "
                "apart takes at least 2. Add videos, or cut them up with `vcl prepare --segment SECONDS`."
            )
        return Material(samples, tags_of(data, samples))

    def train(self, state: Checkpoint, material: Material, budget: Budget) -> None:
        team.on_all(_train, state, material, budget)


def check_settings(recipe: Recipe, overrides: Mapping[str, Any], data: PreparedData) -> None:
    """Of a new run. One that is resumed keeps whatever it began with."""
    recipe.refuse_unused(overrides)
    size, stored = recipe.run.size, data.store_settings.size
    require(
        size <= max(MOST_ENLARGED_SIZE, stored),
        f"size is {size}, and {data.folder} holds frames of at most {stored} pixels, which are enlarged up "
        f"to {MOST_ENLARGED_SIZE}. Lower size, or run `vcl prepare` again with --size {size}.",
    )


def _train(state: Checkpoint, material: Material, budget: Budget) -> None:
    device = choose_device(state.recipe.run.device)
    with explained_out_of_memory(OUT_OF_MEMORY):
        method = state.method(len(material.samples), device, material.labels)
        if not state.step:
            let_study(method, state.recipe.run, material.samples, device)
        batches = set_up(state.recipe, method, material.samples, device)
        train(state, method, batches, Probe(batches, material.tags, device), budget, device)


def set_up(recipe: Recipe, method: Method, samples: Samples, device: torch.device) -> TrainingBatches:
    recipe = replace(recipe, run=recipe.run.model_copy(update=method.training_clips))
    batches = training_batches(recipe, samples, method.sampler, method.views(), device)
    if device.type != "cuda":
        dtype = choose_precision(recipe.run.precision, device)
        check_step_fits(method.watched(), batches, recipe.run.chunk_clips, dtype)
    return batches


def tags_of(data: PreparedData, samples: Samples) -> dict[int, Tag]:
    """Of samples drawn at random, labelled ones first."""
    order = np.random.default_rng(0).permutation(len(samples))
    unlabelled = (data.manifest["label"] == "").to_numpy()[samples.videos[order]]
    tags = {}
    for number in order[unlabelled.argsort(kind="stable")[:MOST_CLIPS]].tolist():
        sample = samples[number]
        path = data.paths[sample.video]
        tags[number] = Tag(data.labels[sample.video], footage_group(Path(path), sample.group) or path)
    return tags
