"""Small networks for a fixed scene, which give features for every frame and keep where things are.

Where the camera never moves, the place of a motion says much of what it is, and a mean over the picture
would lose that.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vclcli.core.backbones.adaptive_pooling import AdaptiveAvgPool
from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.motion import PerFrameConv
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.time_order import compute_weights_in_sequence

STEP_STAGE = 2  # This is the index of the stage that gives each frame's features.
STEP_WIDTH = 128

_CONTRAST_FLOOR = 0.1  # A normalised clip with less contrast than this is not magnified much further.
_CHANGE_GAIN = 3
_CELLS_PER_SIDE = 2
_STEM_WIDTH = 32
_CELL_WIDTH = 64
_NUM_CLIP_TERMS = 4


class _ChangeStem(PerFrameConv):
    """Convolves each grey frame, and its change to the next frame."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(torch.cat(_compute_frames_and_changes(input), dim=1))


class _ActivityStem(PerFrameConv):
    """Convolves the amount of change alone, which hides the scene, the light and the colour of clothes."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(_compute_frames_and_changes(input)[1].abs())


def _compute_frames_and_changes(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Returns grey frames at a standard contrast, and their changes from -1 to 1, each (B, 1, T, H, W)."""
    grey = clips.mean(dim=1, keepdim=True)
    centred = grey - grey.mean(dim=(2, 3, 4), keepdim=True)
    frames = centred / (centred.square().mean(dim=(2, 3, 4), keepdim=True).sqrt() + _CONTRAST_FLOOR)
    changes = torch.tanh(_CHANGE_GAIN * (frames[:, :, 1:] - frames[:, :, :-1]))
    return frames, pad(changes, (0, 0, 0, 0, 0, 1))


class TemporalConv(nn.Sequential):
    """A convolution over the time of (B, C, t), with batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        conv = nn.Conv1d(inputs, outputs, kernel, stride, padding=(kernel - stride + 1) // 2, bias=False)
        super().__init__(conv, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class _StepStage(nn.Module):
    """Maps (B, C, t, h, w) to (B, STEP_WIDTH, t, 1, 1), from a coarse grid of cells and the nearby frames."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = AdaptiveAvgPool(_CELLS_PER_SIDE, _CELLS_PER_SIDE)
        self.layers = nn.Sequential(
            TemporalConv(_CELL_WIDTH * _CELLS_PER_SIDE**2, 2 * STEP_WIDTH, kernel=1),
            TemporalConv(2 * STEP_WIDTH, STEP_WIDTH, kernel=3),
            TemporalConv(STEP_WIDTH, STEP_WIDTH, kernel=3),
        )

    def forward(self, maps: Tensor) -> Tensor:
        cells = self.pool(maps.transpose(1, 2).flatten(0, 1)).flatten(1)
        steps: Tensor = self.layers(torch.unflatten(cells, 0, (-1, maps.shape[2])).transpose(1, 2))
        return steps[..., None, None]


class _OrderStage(nn.Module):
    """Repeats the channels of (B, C, t, h, w) for each cosine term, so that their mean keeps their order."""

    def forward(self, maps: Tensor) -> Tensor:
        weights = compute_weights_in_sequence(maps.movedim(2, 0), _NUM_CLIP_TERMS).T.to(maps.dtype)
        return (maps[:, None] * weights[:, None, :, None, None]).flatten(1, 2)


class TimelineBackbone(StagedBackbone):
    """A 2D CNN on each frame, and then convolutions over time.

    Args:
        stem: The first stage.
        is_ordered: Whether the pooled vector keeps the order of the clip's frames.
    """

    use_channels_last = False

    def __init__(self, stem: nn.Module, *, is_ordered: bool) -> None:
        stages: dict[str, nn.Module] = {
            "stem": stem,
            "layer1": nn.Sequential(
                PerFrameConv(_STEM_WIDTH, _CELL_WIDTH, kernel=3, stride=2),
                PerFrameConv(_CELL_WIDTH, _CELL_WIDTH, kernel=3, stride=2),
            ),
            "steps": _StepStage(),
        }
        if is_ordered:
            stages["order"] = _OrderStage()
        super().__init__(stages, STEP_WIDTH * (_NUM_CLIP_TERMS if is_ordered else 1))


def build_timeline(spec: BackboneSpec) -> Backbone:
    """Builds the network that sees each frame and its change, and whose vector keeps their order."""
    return TimelineBackbone(_ChangeStem(2, _STEM_WIDTH, kernel=4, stride=4), is_ordered=True)


def build_activity(spec: BackboneSpec) -> Backbone:
    """Builds the network that sees only where the picture changes, and by how much."""
    return TimelineBackbone(_ActivityStem(1, _STEM_WIDTH, kernel=4, stride=4), is_ordered=False)
