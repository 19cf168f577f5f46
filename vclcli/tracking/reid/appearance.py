"""Gives detections their ReID embeddings, from pretrained weights, or a new, resumed or finished run."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from vclcli.inference.loading import open_model
from vclcli.methods.appearance import COST_WEIGHTS_KEY
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support import workspace
from vclcli.support.errors import UsageError, require
from vclcli.support.files import StrPath, absolute_path
from vclcli.tracking.appearance_costs import IMAGE_REID_OVERRIDES
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.reid.cost_weights import COLOUR_COST_WEIGHTS, CostWeights
from vclcli.tracking.reid.crops import ReadVideo, cut_crops
from vclcli.tracking.reid.embeddings import (
    add_learned_embeddings,
    add_pretrained_embeddings,
    extract_features,
    get_cost_weights,
)
from vclcli.tracking.reid.plan import ReidPlan, require_image_model
from vclcli.training.device import choose_device
from vclcli.training.pretrained.frozen import load_frozen_encoder
from vclcli.training.recipes.files import find_recipe
from vclcli.training.runner import RunRequest, start_or_resume

_RECIPE_NAME = "appearance"


class AppearanceSource(NamedTuple):
    """What gave the embeddings.

    Attributes:
        folder: The run's folder, or None for weights that are used as they are.
        tracker_overrides: The keys of the tracker that make use of the embeddings.
    """

    folder: Path | None
    tracker_overrides: dict[str, object]


def learn_appearance(
    sequences: list[SequenceInputs],
    read_video: ReadVideo,
    tracker_overrides: Mapping[str, object],
    recipe_overrides: Mapping[str, object],
    *,
    resume: bool,
    run: StrPath | None,
) -> AppearanceSource:
    """Trains a run on the sequences that have frames or scans, and gives them its embeddings in place.

    Args:
        sequences: All sequences that are being tracked.
        read_video: Makes the pass over a video. It is called once for each sequence that has one.
        tracker_overrides: The keys of the tracker that differ from the default preset.
        recipe_overrides: The keys that differ from the recipe `appearance`, including the device and any
            weights.
        resume: Whether to resume a run of that recipe.
        run: The run to resume, by its folder or its checkpoint. With None, it is the workspace's newest.
    """
    start_time = time.monotonic()
    visible = _select_visible(sequences)
    request = RunRequest(
        plan=ReidPlan(visible, read_video, tracker_overrides),
        recipe_file=find_recipe(_RECIPE_NAME),
        overrides=dict(recipe_overrides),
        data=None,
        out=_find_run_folder(run) if run else None,
        resume=resume,
        overwrite=False,
    )
    state = start_or_resume(request, start_time)
    cost_weights = CostWeights(*state.weights[COST_WEIGHTS_KEY].tolist())
    return AppearanceSource(state.path.parent, _build_tracker_overrides(cost_weights, visible))


def reuse_appearance(
    sequences: list[SequenceInputs], read_video: ReadVideo, checkpoint: StrPath, device: str
) -> AppearanceSource:
    """Gives the sequences that have frames or scans the embeddings of a finished run, in place."""
    visible = _select_visible(sequences)
    model = open_model(checkpoint, ability="reid", device=device)
    cost_weights = get_cost_weights(model)
    if cost_weights is None:
        raise UsageError(
            f"{model.path}: it is no finished run of `vcl track --learn`. Name one, or finish this one with "
            "--learn --resume."
        )
    reads_points = INSTALLED_BACKBONES[model.settings.backbone].reads_points
    require(
        reads_points == _has_lidar(visible),
        f"{model.path}: it has learned from {'lidar points' if reads_points else 'images'}. Use --learn for "
        "these.",
    )
    for inputs, crops in cut_crops(visible, read_video, model.recipe):
        features = extract_features(model.encoder, model.recipe, model.device, crops)
        add_learned_embeddings(inputs, crops, features, model)
    return AppearanceSource(model.path.parent, _build_tracker_overrides(cost_weights, visible))


def use_pretrained_appearance(
    sequences: list[SequenceInputs],
    read_video: ReadVideo,
    weights: StrPath,
    encoder_overrides: Mapping[str, object],
    device_name: str,
) -> AppearanceSource:
    """Gives the sequences that have frames the embeddings of an image model as it is, in place.

    No embedding depends on a later frame. `encoder_overrides` are recipe keys, such as `size`.
    """
    visible = _select_visible(sequences)
    device = choose_device(device_name)
    frozen = load_frozen_encoder(weights, {"frames": 1, **encoder_overrides})
    require_image_model(frozen.recipe.run)
    encoder = frozen.encoder.to(device)
    for inputs, crops in cut_crops(visible, read_video, frozen.recipe):
        add_pretrained_embeddings(inputs, crops, extract_features(encoder, frozen.recipe, device, crops))
    return AppearanceSource(None, _build_tracker_overrides(COLOUR_COST_WEIGHTS, visible))


def _find_run_folder(run: StrPath) -> Path:
    path = absolute_path(run)
    folder = path.parent if path.name == workspace.CHECKPOINT_FILE else path
    require(
        (folder / workspace.CHECKPOINT_FILE).is_file(),
        f"{path}: there is no run to resume. Name the folder that `vcl track --learn` wrote.",
    )
    return folder


def _select_visible(sequences: list[SequenceInputs]) -> list[SequenceInputs]:
    # A video may have no detections yet, since the detector runs in the same pass that cuts the crops.
    visible = [each for each in sequences if each.frame_source or (each.lidar and len(each.detections))]
    require(bool(visible), "Appearance needs detections, and their frames or scans. Give --video or --lidar.")
    return visible


def _has_lidar(sequences: list[SequenceInputs]) -> bool:
    return sequences[0].lidar is not None  # 2D and 3D sequences are never tracked together.


def _build_tracker_overrides(cost_weights: CostWeights, sequences: list[SequenceInputs]) -> dict[str, object]:
    overrides: dict[str, object] = {} if _has_lidar(sequences) else dict(IMAGE_REID_OVERRIDES)
    return overrides | cost_weights._asdict()
