"""The training plan of `finetune`: a run's starting weights, its training set, and how it is trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import require_store_size
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import find_run
from vclcli.methods import METHODS
from vclcli.methods.classify import ClassifyOptions, LabelOptions
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.methods.timeline import TimelineOptions
from vclcli.support.errors import UsageError, require
from vclcli.support.files import StrPath, absolute_path
from vclcli.support.reporting import log
from vclcli.tasks.finetune.labels import add_target_domain, add_unlabelled_videos, build_labelled_set
from vclcli.tasks.finetune.linear_probe import fit_linear_probe, freeze_classifier
from vclcli.tasks.finetune.stretches import list_background_rows
from vclcli.tasks.finetune.timeline_head import fit_timeline_head
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device
from vclcli.training.networks import WeightInitializer
from vclcli.training.plans.base import Initialization
from vclcli.training.plans.prepared import PreparedSetPlan, TrainingSet
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.schema import Recipe, select_values

_NO_RUN_FIX = "Run `vcl pretrain quick`, or give --checkpoint, --weights or --from-scratch."


@dataclass
class FinetunePlan(PreparedSetPlan):
    """Trains a classifier on the labels of a prepared set.

    Attributes:
        checkpoint: The run or export to start from. None means the workspace's newest pretraining run,
            unless the recipe names weights or `from_scratch` is set.
        from_scratch: Whether to start from random weights. A `checkpoint` then gives only the architecture.
        target: The folder of the prepared set to adapt to, or "".
    """

    checkpoint: StrPath | None
    from_scratch: bool = False
    target: str = ""
    verb = "finetune"

    def initialize(
        self, file: RecipeFile, values: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> Initialization:
        """Starts from named weights, from random weights, or from the encoder of a pretrained model."""
        standalone = super().initialize(file, values, overrides)
        if standalone.init_weights:
            require(
                not (self.checkpoint or self.from_scratch),
                "--weights says where to start. Leave out --checkpoint and --from-scratch.",
            )
            return standalone
        if self.from_scratch and not self.checkpoint:
            return standalone

        pretrained = open_model(find_run(self.checkpoint, "pretrain", fix=_NO_RUN_FIX), device="cpu")
        inherited_keys = METHODS[standalone.recipe.run.method].inherited_keys
        inherited = pretrained.settings.model_dump(include=set(inherited_keys))
        values = select_values(values, file.path, overrides)
        recipe = self.resolve_for_verb(file, values | inherited, overrides)
        if not file.shipped:
            _warn_of_replaced_keys(
                file, [key for key in inherited if key in values], standalone.recipe, recipe
            )

        if self.from_scratch:
            require(
                not INSTALLED_BACKBONES[recipe.run.backbone].requires_pretrained,
                f"{pretrained.path}: its frozen image model cannot learn from scratch. Leave out "
                "--checkpoint.",
            )
            log.info("The network is that of %s, with random weights.", pretrained.path.parent)
            return Initialization(recipe, origin=str(pretrained.path))

        settings = recipe.run.model_dump()
        changed_keys = [key for key, value in inherited.items() if settings[key] != value]
        return Initialization(
            recipe=recipe,
            init_weights=_build_initializer(pretrained, changed_keys),
            trained_on=pretrained.trained_on,
            origin=str(pretrained.path),
        )

    def check_resumable(self, state: Checkpoint) -> None:
        """Also checks that the command names no other starting point than the one that the run had."""
        super().check_resumable(state)
        if not (self.checkpoint or self.from_scratch):
            return
        is_same_start = self.from_scratch == state.from_scratch
        if self.checkpoint:
            origin = Path(state.origin)
            is_same_start = is_same_start and absolute_path(self.checkpoint) in (origin, origin.parent)
        start = "scratch" if state.from_scratch else state.origin or state.recipe.run.weights
        require(
            is_same_start,
            f"{state.path.parent}: it began from {start}. Resume it as it was started, or leave out "
            "--resume.",
        )

    def accepts_data(self, data: PreparedData) -> bool:
        """Checks that a set has training labels, and is not the target domain."""
        return bool(data.get_labelled_rows("train")) and str(data.folder) != self.target

    def build_training_set(self, data: PreparedData, recipe: Recipe, target: str) -> TrainingSet:
        """Takes the labelled training videos, and any unlabelled ones that the method learns from."""
        method = METHODS[recipe.run.method]
        if "classes" not in method.abilities or not isinstance(recipe.options, LabelOptions):
            raise UsageError(
                f"The recipe {recipe.name}: its method, {recipe.run.method}, is not a classifier. A method "
                "for `vcl finetune` must extend Classify, and its Options must extend LabelOptions."
            )
        if method.needs_target:
            require(bool(target), f"The recipe {recipe.name} needs the new footage, as --target.")
        else:
            require(not target, f"The recipe {recipe.name} does not adapt. With --target, use mm-sada.")

        if isinstance(recipe.options, TimelineOptions):
            background_rows = list_background_rows(data, recipe.options.fully_labelled, "train")
            if recipe.options.fully_labelled and not background_rows:
                log.warning("The fully labelled training recordings have no unlabelled time to learn from.")
            return build_labelled_set(data, None, recipe.run.seed, background_rows)
        labelled = build_labelled_set(data, recipe.options.labels_per_class, recipe.run.seed)
        if method.needs_target:
            target_data = PreparedData.open(Path(target))
            require(
                target_data.folder != data.folder,
                f"{target}: it is the source too. Name the labelled set as --data.",
            )
            require_store_size(target_data, recipe.run.min_store_size)
            return add_target_domain(labelled, target_data)
        if method.uses_unlabelled_videos:
            return add_unlabelled_videos(labelled, data)
        if not self.from_scratch and len(data.samples("train")) > 2 * len(labelled.samples):
            log.info("Most training videos go unused. `vcl finetune spread` learns from them too.")
        return labelled

    def train(self, state: Checkpoint, data: TrainingSet, budget: TrainingBudget) -> None:
        """Solves a logistic regression if the recipe asks for one, and otherwise runs the training loop."""
        options = state.recipe.options
        if isinstance(options, TimelineOptions):
            fit_timeline_head(state, data, self._prepared)
            fit_linear_probe(state, data, options.linear_penalty, budget)
            return
        if isinstance(options, ClassifyOptions) and options.linear:
            if options.probe == "logistic":
                fit_linear_probe(state, data, options.linear_penalty, budget)
                return
            freeze_classifier(state, data, choose_device(state.recipe.run.device))
        super().train(state, data, budget)


def _warn_of_replaced_keys(file: RecipeFile, keys: list[str], written: Recipe, used: Recipe) -> None:
    """Warns if any of these keys of a user's recipe gave way to the pretrained model's value."""
    written_values = written.run.model_dump()
    used_values = used.run.model_dump()
    replaced = [key for key in keys if used_values[key] != written_values[key]]
    if replaced:
        log.warning(
            "%s: its %s came from the checkpoint instead. --set wins over both.",
            file.path,
            ", ".join(replaced),
        )


def _build_initializer(pretrained: VideoModel, changed_keys: list[str]) -> WeightInitializer:
    """Builds the function that copies a model's encoder into a new one.

    Args:
        pretrained: The model to copy from.
        changed_keys: The architecture's keys that the user has overridden, for the message if that fails.
    """
    weights = pretrained.encoder.state_dict()

    def load_weights(encoder: ClipEncoder) -> None:
        # The new encoder may have another view. It keeps its own view's buffers, but for those in common.
        own_view = {key: value for key, value in encoder.state_dict().items() if key.startswith("view.")}
        copied = {
            key: value for key, value in weights.items() if key in own_view or not key.startswith("view.")
        }
        try:
            encoder.load_state_dict(own_view | copied)
        except RuntimeError as error:
            raise UsageError(
                f"{pretrained.path}: its weights do not fit another {' or '.join(changed_keys)}. Leave that "
                "as it is, or add --from-scratch."
            ) from error

    return load_weights
