"""Turns decoded clips into the network's inputs: one augmented tensor for each input that a method reads."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.data.augment.apply import AugmentPlan, TorchPlan, plan_augmentation
from vclcli.data.augment.params import AugmentParams, to_tensor
from vclcli.data.loading.clips import RawClips
from vclcli.data.loading.resident import ResidentClips

InputKind = Literal["rgb", "flow"]
RawClipsByKind = dict[InputKind, RawClips]


class InputSpec(NamedTuple):
    """What the loader must supply for one view.

    Attributes:
        kind: Whether the view reads the video's frames or its stored optical flow.
        num_frames: The number of frames in a clip, with any extra ones that the view consumes.
    """

    kind: InputKind
    num_frames: int


class PlannedInput(NamedTuple):
    """N clips of one kind, and their augmentation.

    Attributes:
        clips: The decoded clips.
        augmentation: The plan for them.
        flow_signs: For flow, the factor (N, 1, 1, 1) on its horizontal component, which a flip negates.
    """

    clips: RawClips | ResidentClips
    augmentation: AugmentPlan
    flow_signs: Tensor | None


def plan_inputs(
    raw_clips: Mapping[InputKind, RawClips | ResidentClips],
    params: AugmentParams,
    size: int,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
) -> dict[InputKind, PlannedInput]:
    """Plans the same crops and flips for every kind of input. Flow has no colours to change.

    The result goes through `to_device`, with anything else that the batch needs, and then to `build_inputs`.
    """
    planned = {}
    for kind, clips in raw_clips.items():
        own_params, signs = params, None
        if kind == "flow":
            own_params = params.geometry_only()
            signs = to_tensor(np.where(params.flip, -1, 1).reshape(-1, 1, 1, 1))
        augmentation = plan_augmentation(own_params, clips.longer_side, size, device, dtype)
        planned[kind] = PlannedInput(clips._replace(audio=None), augmentation, signs)
    return planned


def build_inputs(
    planned: Mapping[InputKind, PlannedInput],
    specs: Sequence[InputSpec],
    *,
    compiled: bool = False,
    finish_rgb: Callable[[Tensor], Tensor] | None = None,
) -> list[Tensor]:
    """Returns augmented clips (N, 3, T, size, size) in [0, 1], one tensor for each spec.

    Args:
        planned: The result of `plan_inputs`, on the device.
        specs: What each view needs. Those of one kind share their clips, which are augmented only once.
        compiled: Whether an augmentation in torch goes through `torch.compile`.
        finish_rgb: A further augmentation of the clips that are not flow.
    """
    augmented = {}
    for kind, (raw, augmentation, flow_signs) in planned.items():
        if compiled and isinstance(augmentation, TorchPlan):
            clips = _compile_augmentation()(augmentation, raw.pixels)
        else:
            clips = augmentation.apply(raw.pixels)
        if flow_signs is not None:
            clips[:, 0].sub_(0.5).mul_(flow_signs).add_(0.5)  # No motion is stored as 0.5.
        elif finish_rgb:
            clips = finish_rgb(clips)
        augmented[kind] = clips
    return [augmented[spec.kind][:, :, : spec.num_frames] for spec in specs]


@cache
def _compile_augmentation() -> Callable[[TorchPlan, Tensor], Tensor]:
    return torch.compile(TorchPlan.apply)
