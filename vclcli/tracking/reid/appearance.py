"""Gives detections their ReID embeddings, from a new run, a resumed run or a finished one."""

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
from vclcli.tracking.reid.cost_weights import CostWeights
from vclcli.tracking.reid.crops import cut_crops
from vclcli.tracking.reid.embeddings import add_reid_embeddings, get_cost_weights
from vclcli.tracking.reid.plan import ReidPlan
from vclcli.training.recipes.files import find_recipe
from vclcli.training.runner import RunRequest, start_or_resume

_RECIPE_NAME = "appearance"


class AppearanceRun(NamedTuple):
    """The run that gave the embeddings.

    Attributes:
        folder: The run's folder.
        tracker_overrides: The keys of the tracker that make use of the embeddings.
    """

    folder: Path
    tracker_overrides: dict[str, object]


def learn_appearance(
    sequences: list[SequenceInputs],
    tracker_overrides: Mapping[str, object],
    recipe_overrides: Mapping[str, object],
    *,
    resume: bool,
    run: StrPath | None,
) -> AppearanceRun:
    """Trains a run on the sequences that have frames or scans, and gives them its embeddings in place.

    Args:
        sequences: All sequences that are being tracked.
        tracker_overrides: The keys of the tracker that differ from the default preset.
        recipe_overrides: The keys that differ from the recipe `appearance`, including the device.
        resume: Whether to resume a run of that recipe.
        run: The run to resume, by its folder or its checkpoint. With None, it is the workspace's newest.
    """
    start_time = time.monotonic()
    visible = _select_visible(sequences)
    request = RunRequest(
        plan=ReidPlan(visible, tracker_overrides),
        recipe_file=find_recipe(_RECIPE_NAME),
        overrides=dict(recipe_overrides),
        data=None,
        out=_find_run_folder(run) if run else None,
        resume=resume,
        overwrite=False,
    )
    state = start_or_resume(request, start_time)
    cost_weights = CostWeights(*state.weights[COST_WEIGHTS_KEY].tolist())
    return AppearanceRun(state.path.parent, _build_tracker_overrides(cost_weights, visible))


def reuse_appearance(sequences: list[SequenceInputs], checkpoint: StrPath, device: str) -> AppearanceRun:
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
    for inputs in visible:
        add_reid_embeddings(inputs, model, cut_crops(inputs, model.settings.short_side))
    return AppearanceRun(model.path.parent, _build_tracker_overrides(cost_weights, visible))


def _find_run_folder(run: StrPath) -> Path:
    path = absolute_path(run)
    folder = path.parent if path.name == workspace.CHECKPOINT_FILE else path
    require(
        (folder / workspace.CHECKPOINT_FILE).is_file(),
        f"{path}: there is no run to resume. Name the folder that `vcl track --learn` wrote.",
    )
    return folder


def _select_visible(sequences: list[SequenceInputs]) -> list[SequenceInputs]:
    visible = [
        inputs for inputs in sequences if len(inputs.detections) and (inputs.frame_source or inputs.lidar)
    ]
    require(bool(visible), "Appearance needs detections, and their frames or scans. Give --video or --lidar.")
    return visible


def _has_lidar(sequences: list[SequenceInputs]) -> bool:
    return sequences[0].lidar is not None  # 2D and 3D sequences are never tracked together.


def _build_tracker_overrides(cost_weights: CostWeights, sequences: list[SequenceInputs]) -> dict[str, object]:
    overrides: dict[str, object] = {} if _has_lidar(sequences) else dict(IMAGE_REID_OVERRIDES)
    return overrides | cost_weights._asdict()
