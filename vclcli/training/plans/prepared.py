"""The plan for training on a prepared set. `pretrain` uses it as it is, and `finetune` extends it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vclcli.data.build.layouts.groups import get_footage_group
from vclcli.data.loading.batches import TrainLoader
from vclcli.data.loading.samplers.paired import require_modalities
from vclcli.data.store.locks import StoreReadLock
from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.data.store.shrunk import (
    describe_small_store,
    find_shrunk_rows,
    require_store_size,
    suggest_prepare,
)
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.methods.ground import GroundOptions
from vclcli.support import distributed
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath
from vclcli.support.reporting import log, pluralize
from vclcli.training import loop
from vclcli.training.batches import FrameCaches, build_train_loader
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, translate_oom_errors, tune_for_throughput
from vclcli.training.feature_extractor import call_on_train_start
from vclcli.training.health import MAX_KNN_CLIPS, KnnLabel, KnnMonitor
from vclcli.training.memory import estimate_step_bytes
from vclcli.training.plans.base import Initialization, TrainingData, TrainingPlan
from vclcli.training.plans.ground import add_ground_models
from vclcli.training.pretrained.frozen import load_teacher
from vclcli.training.pretrained.text_source import TEXT_KEYS
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.fitting import build_default_recipe, fit_adaptation
from vclcli.training.recipes.schema import NULL_STRINGS, Recipe, select_values

MAX_UPSCALED_SIZE = 512
TRAIN_OOM_HINT = (
    "Hold fewer activations with --set chunk_clips=16, or lower workers or memory_gb. A large batch of "
    "nt_xent or info_nce gains from loss_tile=1024. A run carries on with these if you add --resume, and "
    "needs a new start for a lower batch_size, size or frames."
)


@dataclass(frozen=True)
class TrainingSet(TrainingData):
    """The samples of a prepared set that a run trains on. It is sent to every rank.

    Attributes:
        samples: The training samples.
        knn_labels: The labels of the few samples that the kNN monitor reads, by sample index.
        classes: The class names, in the order of a classifier's outputs. It is empty without labels.
        labels: Each sample's class index, or -1 if it has no label. It is empty without labels.
        target_hold: A lock that keeps the videos of a second set in its store while the run lasts.
    """

    samples: Samples
    knn_labels: dict[int, KnnLabel]
    classes: tuple[str, ...] = ()
    labels: tuple[int, ...] = ()
    target_hold: StoreReadLock | None = None

    @property
    def num_samples(self) -> int:
        return len(self.samples)

    @cached_property
    def fingerprint(self) -> str:
        if not self.classes:
            return self.samples.fingerprint()
        labels_digest = hashlib.sha256(ascii((self.classes, self.labels)).encode()).hexdigest()[:8]
        return self.samples.fingerprint() + labels_digest


@dataclass(kw_only=True)
class PreparedSetPlan(TrainingPlan[TrainingSet]):
    """Trains on the training split of a prepared set, in as many processes as the command has.

    Attributes:
        auto_size: Whether to fit the recipe to the machine and the footage, as when no recipe is named.
        frame_caches: Decoded frames that the runs of an experiment share, if there is only one process.
        target: The folder of a second prepared set to adapt to, or "".
        from_scratch: Whether the checkpoint that the run starts from lends only its architecture.
    """

    auto_size: bool = False
    frame_caches: FrameCaches | None = field(default=None, repr=False)
    # `load_data` opens the set. Holding it here keeps its store's read lock for the whole run.
    _prepared: PreparedData = field(init=False, repr=False, compare=False)
    _teacher_store_size: int = field(default=0, init=False, repr=False, compare=False)
    verb = "pretrain"
    target = ""
    from_scratch = False

    @property
    def data_folder(self) -> Path:
        """The folder of the set that `load_data` opened."""
        return self._prepared.folder

    def initialize(
        self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Initialization:
        """Also takes the weights for a teacher's, or finds further models, if the method needs that."""
        given = {**select_values(values, file.path, overrides), **overrides}
        method = METHODS.get(str(given.get("method", "")).strip().lower(), Method)
        if not method.learns_from_teacher or str(given.get("weights") or "").lower() in NULL_STRINGS:
            return add_ground_models(super().initialize(file, values, overrides))
        teacher = load_teacher(self.resolve_for_verb(file, values, overrides).run)
        self._teacher_store_size = teacher.recipe.run.min_store_size
        text_keys = teacher.text_source.to_settings() if teacher.text_source else dict.fromkeys(TEXT_KEYS)
        from_teacher = text_keys | {"output_width": teacher.encoder.width}
        recipe = self.resolve_for_verb(file, values, {**overrides, **from_teacher})
        return Initialization(recipe, trained_on=teacher.trained_on)

    def accepts_data(self, data: PreparedData) -> bool:
        """Checks that a set of the workspace may be used when the command names none."""
        return True

    def build_training_set(self, data: PreparedData, recipe: Recipe, target: str) -> TrainingSet:
        """Chooses the samples to train on, from `data` and from the set in the folder `target`, if any."""
        samples = data.samples("train")
        if len(samples) < 2:
            raise VclError(
                f"{data.folder}: it has {pluralize(len(samples), 'training sample')}, and telling samples "
                "apart takes at least 2. Add videos, or cut them up with `vcl prepare --segment SECONDS`."
            )
        if isinstance(recipe.options, GroundOptions):  # Its sampler is bound only after minutes of work.
            require_modalities(samples, needs_audio=True, needs_text=False)
        return TrainingSet(samples, sample_knn_labels(data, samples))

    def load_data(self, named: StrPath | None, recipe: Recipe, resumed: Checkpoint | None) -> TrainingSet:
        if resumed is None:
            self._prepared = open_data(named, accepts=self.accepts_data)
            return self.build_training_set(self._prepared, recipe, self.target)
        self._prepared = open_data(named or resumed.data)
        # The sets may have moved since the run began.
        resumed.data = str(self._prepared.folder)
        resumed.target = self.target or resumed.target
        return self.build_training_set(self._prepared, recipe, resumed.target)

    def explain_changed_data(self, state: Checkpoint) -> str:
        changed = "training videos or labels" if state.classes else "training videos"
        return (
            f"{self._prepared.folder}: its {changed} are not those that {state.path.parent} began with. "
            "Give the same --data, or start a new run without --resume."
        )

    def finalize_recipe(
        self, recipe: Recipe, file: RecipeFile, overrides: Mapping[str, Any], data: TrainingSet
    ) -> Recipe:
        if self.auto_size and not recipe.run.weights:  # Pretrained weights bring their own size.
            device = choose_device(recipe.run.device)
            recipe = build_default_recipe(file, overrides, data.samples, device)
        else:
            recipe = fit_adaptation(recipe, file, overrides, data.samples)
        require_store_size(self._prepared, self._teacher_store_size)
        check_settings(recipe, overrides, self._prepared)
        return recipe

    def record_data(self, state: Checkpoint, data: TrainingSet) -> None:
        state.data = str(self._prepared.folder)
        state.store = self._prepared.store_settings.to_json()
        state.target = self.target
        state.from_scratch = self.from_scratch
        state.words = METHODS[state.recipe.run.method].list_training_words(state.recipe.options, data.samples)
        state.add_trained_on(_list_content_hashes(self._prepared, data.samples))
        if self.target:
            state.add_trained_on(_list_content_hashes(PreparedData.open(Path(self.target)), data.samples))

    def train(self, state: Checkpoint, data: TrainingSet, budget: TrainingBudget) -> None:
        distributed.run_on_all_ranks(_train_on_this_rank, state, data, budget, self.frame_caches)


def check_settings(recipe: Recipe, overrides: Mapping[str, Any], data: PreparedData) -> None:
    """Checks that each override has an effect, and that the set's frames are large enough for the recipe."""
    recipe.check_overrides_used(overrides)
    require_store_size(data, recipe.run.short_side if recipe.run.paper else recipe.run.min_store_size)
    size = recipe.run.size
    stored_size = data.store_settings.size
    require(
        size <= max(MAX_UPSCALED_SIZE, stored_size),
        f"size is {size}, and {data.folder} holds frames of at most {stored_size} pixels, which are enlarged "
        f"up to {MAX_UPSCALED_SIZE}. Lower size, or run `vcl prepare` again with --size {size}.",
    )
    if find_shrunk_rows(data, size):
        mend = suggest_prepare(data, recipe.run.short_side)
        log.warning(
            "%s, so they are enlarged. To avoid that, run %s.", describe_small_store(data, size), mend
        )
    elif recipe.run.paper and data.manifest[["width", "height"]].min(axis=1).median() < size:
        log.warning("Most of the videos are smaller than the paper's %d pixels, and are enlarged.", size)


def setup_train_loader(
    recipe: Recipe,
    method: Method,
    samples: Samples,
    device: torch.device,
    frame_caches: FrameCaches | None = None,
) -> TrainLoader:
    """Builds the loader of a method's training batches, and checks that a step fits into memory."""
    recipe = replace(recipe, run=recipe.run.model_copy(update=method.train_size_overrides))
    step_bytes = estimate_step_bytes(method, recipe.run, len(samples), device)
    return build_train_loader(
        recipe, samples, method.sampler, method.views(), device, step_bytes, frame_caches
    )


def sample_knn_labels(data: PreparedData, samples: Samples) -> dict[int, KnnLabel]:
    """Draws the kNN monitor's samples, labelled ones first, and returns their labels by sample index.

    The seed is fixed, so that all runs on a set are measured on the same samples.
    """
    order = np.random.default_rng(0).permutation(len(samples))
    is_unlabelled = (data.manifest["label"] == "").to_numpy()[samples.video_indices[order]]
    chosen = order[is_unlabelled.argsort(kind="stable")[:MAX_KNN_CLIPS]]
    labels = {}
    for index in chosen.tolist():
        sample = samples[index]
        path = data.paths[sample.video_index]
        group = get_footage_group(Path(path), sample.group) or path
        labels[index] = KnnLabel(data.labels[sample.video_index], group)
    return labels


def _list_content_hashes(data: PreparedData, samples: Samples) -> list[str]:
    """Returns the content hashes of those videos of `data` that the samples come from."""
    used_keys = set(samples.entry_keys())
    return data.get_content_hashes(row for row, key in enumerate(data.entry_keys) if key in used_keys)


def _train_on_this_rank(
    state: Checkpoint, data: TrainingSet, budget: TrainingBudget, frame_caches: FrameCaches | None
) -> None:
    device = choose_device(state.recipe.run.device)
    tune_for_throughput(device)
    with translate_oom_errors(TRAIN_OOM_HINT):
        method = state.load_method(data.num_samples, device, data.labels)
        if state.step == 0:
            call_on_train_start(method, state.recipe.run, data.samples, device)
        loader = setup_train_loader(state.recipe, method, data.samples, device, frame_caches)
        loop.train(state, method, loader, KnnMonitor(loader, data.knn_labels, device), budget, device)
