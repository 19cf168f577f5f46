"""Reads a model from each of its sources: a run, an export, or existing weights by name."""

from collections.abc import Mapping
from pathlib import Path

from vclcli.data.store.entry_format import StoreSettings
from vclcli.inference.description import ModelDescription, SavedModel, TrainingRecord
from vclcli.inference.export_format import find_export, read_export
from vclcli.methods import METHODS
from vclcli.support import workspace
from vclcli.support.files import StrPath
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.pretrained.frozen import load_frozen_encoder
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.run_settings import RunSettings


def read_model(path: Path) -> SavedModel:
    """Reads the run or the export at `path`, which is its folder or one of its files. Builds no network."""
    export_path = find_export(path)
    if export_path:
        return read_export(export_path)
    return convert_checkpoint(Checkpoint.load(path))


def convert_checkpoint(checkpoint: Checkpoint) -> SavedModel:
    """Returns the model that a run's checkpoint holds."""
    method_class = METHODS[checkpoint.recipe.run.method]
    training = TrainingRecord(
        finished=checkpoint.finished,
        step=checkpoint.step,
        seconds=checkpoint.seconds,
        loss=checkpoint.loss,
        clips_per_second=checkpoint.clips_per_second,
        data=checkpoint.data,
        target=checkpoint.target,
        fingerprint=checkpoint.fingerprint,
        sample_count=checkpoint.sample_count,
        origin=checkpoint.origin,
        from_scratch=checkpoint.from_scratch,
    )
    description = ModelDescription(
        path=checkpoint.path,
        recipe=checkpoint.recipe,
        index_folder=checkpoint.path.parent / "indexes",
        is_run=True,
        networks_class=method_class.Networks,
        abilities=method_class.abilities,
        classes=tuple(checkpoint.classes),
        vocabulary=None if checkpoint.words is None else tuple(checkpoint.words),
        store_settings=StoreSettings(checkpoint.store.get("size", StoreSettings.size)),
        recorded_videos=tuple(checkpoint.trained_on.split()),
        training=training,
        text_source=TextSource.from_settings(checkpoint.recipe.run),
    )
    return SavedModel(description, checkpoint.weights)


def read_named_weights(weights: StrPath, settings: Mapping[str, object] | None) -> SavedModel:
    """Reads existing weights as they are. `settings` overrides the recipe keys that suit them."""
    frozen = load_frozen_encoder(weights, settings)
    description = ModelDescription(
        path=Path(weights),
        recipe=frozen.recipe,
        index_folder=workspace.home() / "indexes",
        store_settings=_choose_store_settings(frozen.recipe.run),
        recorded_videos=tuple(frozen.trained_on),
        is_frozen=True,
        text_source=frozen.text_source,
    )
    return SavedModel(description, frozen.encoder.state_dict(prefix="encoder."))


def _choose_store_settings(settings: RunSettings) -> StoreSettings:
    """Returns how videos are decoded for named weights. An image model needs only the frames it reads."""
    if not settings.hf_config:
        return StoreSettings()
    sampled_frames = settings.test_clips if settings.reads_single_frames else 0
    return StoreSettings(settings.test_short_side, sampled_frames=sampled_frames)
