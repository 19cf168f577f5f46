"""The training plan of `vcl track --learn`, by which `start_or_resume` runs it like any other training."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from vclcli.inference.model import VideoModel
from vclcli.inference.sources import convert_checkpoint
from vclcli.methods.appearance import COST_WEIGHTS_KEY, AppearanceOptions
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath
from vclcli.support.reporting import pluralize
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.pipeline import resolve_class_configs
from vclcli.tracking.presets import DEFAULT_PRESET
from vclcli.tracking.reid.batches import PairSampler, ReidBatchSource
from vclcli.tracking.reid.cost_weights import COLOUR_COST_WEIGHTS, CostWeights, fit_cost_weights
from vclcli.tracking.reid.crops import CropStore, FeatureStore, ReadVideo, cut_crops
from vclcli.tracking.reid.embeddings import add_learned_embeddings, extract_features, get_cost_weights
from vclcli.tracking.reid.pseudo_tracks import make_pseudo_tracks
from vclcli.tracking.settings import APPEARANCE_KEYS, OFFLINE_KEYS, TrackerConfig
from vclcli.training import loop
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, translate_oom_errors, tune_for_throughput
from vclcli.training.plans.base import Initialization, TrainingData, TrainingPlan
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.run_settings import RunSettings
from vclcli.training.recipes.schema import Recipe

_POINT_CLOUD_BACKBONE = "pointnet"
_FIXED_KEYS = ("method", "view", "frames")
_KEYS_UNUSED_IN_TRAINING = {*APPEARANCE_KEYS, *OFFLINE_KEYS}
_OOM_HINT = "Start a new run with a lower batch_size or size."


@dataclass(frozen=True)
class ReidSequence:
    """One sequence, prepared for training.

    Attributes:
        inputs: Its detections.
        configs: The tracker's settings for each of its classes.
        store: The crops of its detections.
        sampler: Draws pairs from its pseudo-tracks.
    """

    inputs: SequenceInputs
    configs: dict[str, TrackerConfig]
    store: CropStore
    sampler: PairSampler


@dataclass(frozen=True)
class ReidTrainingData(TrainingData):
    """The sequences that a run learns from. A sample is an anchor detection."""

    sequences: list[ReidSequence]

    @cached_property
    def num_samples(self) -> int:
        return sum(len(anchors) for sequence in self.sequences for anchors in sequence.sampler.frame_groups)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the detections, the video or scans, and the settings that shape the pseudo-tracks."""
        digest = hashlib.sha256()
        for sequence in self.sequences:
            detections = sequence.inputs.detections
            for column in (detections.frames, detections.scores, detections.box2d, detections.box3d):
                digest.update(column.tobytes())
            # Defaults are left out, so that a new key of the tracker does not keep a run from resuming.
            settings = [
                config.model_dump(exclude=_KEYS_UNUSED_IN_TRAINING, exclude_defaults=True)
                for config in sequence.configs.values()
            ]
            has_poses = sequence.inputs.sequence.poses is not None
            facts = (detections.labels.tolist(), settings, has_poses, sequence.store.compute_source_digest())
            digest.update(ascii(facts).encode())
        return digest.hexdigest()[:16]

    def describe(self) -> str:
        return pluralize(self.num_samples, "tracked detection")


class ReidPlan(TrainingPlan[ReidTrainingData]):
    """Trains the recipe `appearance` in one process, and then chooses its cost weights.

    When the run has ended, the sequences have their embeddings.

    Args:
        sequences: Sequences that either all have frames or all have lidar scans.
        read_video: Makes the pass over a video, which may also find its detections.
        tracker_overrides: The keys that differ from the default preset.
    """

    verb = "track"

    def __init__(
        self, sequences: list[SequenceInputs], read_video: ReadVideo, tracker_overrides: Mapping[str, object]
    ) -> None:
        self._sequences = sequences
        self._read_video = read_video
        self._frozen_features: list[FeatureStore] = []
        self._tracker_overrides = tracker_overrides
        self._uses_lidar = sequences[0].lidar is not None

    def initialize(
        self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Initialization:
        if self._uses_lidar:
            values = {**values, "backbone": _POINT_CLOUD_BACKBONE}
        unchanged = self.resolve_for_verb(file, values, {}).run
        fixed = {key: getattr(unchanged, key) for key in _FIXED_KEYS}
        message = "With --learn, method, view and frames are fixed, and pointnet is for --lidar alone."
        require(
            all(str(overrides.get(key, value)).lower() == str(value) for key, value in fixed.items()), message
        )
        initialization = super().initialize(file, values, overrides)
        recipe = initialization.recipe
        require(INSTALLED_BACKBONES[recipe.run.backbone].reads_points == self._uses_lidar, message)
        unused = {}
        if recipe.run.weights:
            require_image_model(recipe.run)
            unused = dict.fromkeys(type(recipe.augmentation).model_fields, "the weights see each crop once")
        if self._uses_lidar:
            unused["colour_share"] = "lidar points have no colour"
        recipe.check_overrides_used(overrides, unused)  # A wrong key is refused before the video is decoded.
        return initialization

    def check_resumable(self, state: Checkpoint) -> None:
        super().check_resumable(state)
        require(
            bool(state.fingerprint),
            f"{state.path.parent}: it is a run of vcl 0.1, which did not record its detections. Use it with "
            "--checkpoint, or start a new run without --resume.",
        )

    def load_data(
        self, named: StrPath | None, recipe: Recipe, resumed: Checkpoint | None
    ) -> ReidTrainingData:
        sequences = []
        for inputs, store in cut_crops(self._sequences, self._read_video, recipe):
            configs = resolve_class_configs(inputs.detections, DEFAULT_PRESET, self._tracker_overrides)
            tracks = make_pseudo_tracks(inputs.sequence, configs)
            sampler = PairSampler(inputs.detections.frames, tracks, store.has_crop)
            sequences.append(ReidSequence(inputs=inputs, configs=configs, store=store, sampler=sampler))
        data = ReidTrainingData(sequences)
        if not data.num_samples:
            raise VclError(
                "No frame has two tracked objects, so there are none to tell apart. Leave out --learn."
            )
        return data

    def explain_changed_data(self, state: Checkpoint) -> str:
        return (
            f"{state.path.parent}: it began with other detections, another video or scans, or other tracker "
            "settings. Give the same ones, or start a new run without --resume."
        )

    def record_data(self, state: Checkpoint, data: ReidTrainingData) -> None:
        for sequence in data.sequences:
            state.add_trained_on(sequence.store.list_video_hashes())

    def train(self, state: Checkpoint, data: ReidTrainingData, budget: TrainingBudget) -> None:
        if state.weights:  # A finished run that trains on must have its cost weights fitted again.
            state.weights[COST_WEIGHTS_KEY].zero_()
        device = choose_device(state.recipe.run.device)
        tune_for_throughput(device)
        samplers = [sequence.sampler for sequence in data.sequences]
        stores: Sequence[CropStore] = [sequence.store for sequence in data.sequences]
        if state.recipe.run.weights:
            stores = self._frozen_features = _extract_all_features(_open_model(state), data)
        batches = ReidBatchSource(state.recipe, samplers, stores, device)
        with translate_oom_errors(_OOM_HINT):
            loop.train(state, state.load_method(data.num_samples, device), batches, batches, budget, device)

    def finish(self, state: Checkpoint, data: ReidTrainingData) -> None:
        """Embeds the detections, and chooses and saves the cost weights unless the run has them already."""
        model = _open_model(state)
        all_features = self._frozen_features or _extract_all_features(model, data)
        for sequence, features in zip(data.sequences, all_features, strict=True):
            add_learned_embeddings(sequence.inputs, sequence.store, features, model)
        if get_cost_weights(model) is None:
            state.weights[COST_WEIGHTS_KEY] = torch.tensor(self._choose_cost_weights(state.recipe, data))
            state.save()

    def _choose_cost_weights(self, recipe: Recipe, data: ReidTrainingData) -> CostWeights:
        assert isinstance(recipe.options, AppearanceOptions)
        if recipe.options.colour_share and not self._uses_lidar:
            return COLOUR_COST_WEIGHTS
        class_sequences = (
            (sequence.inputs.sequence.select_class(label), config)
            for sequence in data.sequences
            for label, config in sequence.configs.items()
        )
        return fit_cost_weights(class_sequences)


def require_image_model(settings: RunSettings) -> None:
    """Refuses weights that cannot describe a single crop."""
    require(
        settings.reads_single_frames,
        f"{settings.weights}: appearance needs a model of still images. Name one, such as resnet18.a1_in1k, "
        "and leave frames and view as they are.",
    )


def _open_model(state: Checkpoint) -> VideoModel:
    return VideoModel(convert_checkpoint(state), choose_device(state.recipe.run.device), ability="reid")


def _extract_all_features(model: VideoModel, data: ReidTrainingData) -> list[FeatureStore]:
    return [
        extract_features(model.encoder, model.recipe, model.device, each.store) for each in data.sequences
    ]
