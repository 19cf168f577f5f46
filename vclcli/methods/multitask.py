"""Multi-task self-supervised learning, with four pretext tasks on one backbone."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, pixel_shuffle

from vclcli.core.backbones.adaptive_pooling import adaptive_avg_pool
from vclcli.core.batch_norm import preserve_running_stats
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.core.projections.mlp import build_mlp_head
from vclcli.core.sharding import ShardedModule
from vclcli.core.views import FlowView, View, cut_jigsaw_tiles, rgb_to_lab
from vclcli.data.loading.batches import Batch
from vclcli.data.store.derived.flow import dequantize_flow
from vclcli.data.store.derived.patch_tracks import MOTION_THRESHOLD
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions, NonNegative
from vclcli.methods.requirements import require_jigsaw_support, require_parameter_free_pooling

_TASKS = ("exemplar", "position", "colour", "motion")
_NUM_MIXED_STAGES = 3
_INITIAL_MIX_RATIO = 0.25  # A stage starts with this fraction of the next stage's weight.
_GRADIENT_NORM_UPDATE_RATE = 0.1
# The jigsaw's 3x3 tiles are numbered in reading order.
_CENTRE_TILE = 4
_NUM_OUTER_TILES = 8
# Colourisation classifies each cell into a square grid of bins over the a and b axes of Lab.
_CHROMA_BINS_PER_AXIS = 9
_CHROMA_BIN_WIDTH = 8.0
# Each cell of the feature map predicts a square of the motion mask with this side.
_MASK_PIXELS_PER_CELL = 4


class MultitaskOptions(ContrastOptions, ClipOptions):
    """The recipe keys of the method `multitask`."""

    lasso: NonNegative = Field(
        0.01,
        description="The weight of the L1 penalty that makes each task's mix of backbone stages sparse.",
    )
    exemplar_weight: NonNegative = Field(
        1.0,
        description="The norm of the gradient that the exemplar task sends into the backbone. That of each "
        "other task is 1.",
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        unused.pop("projection_width", None)  # The position head uses it, whatever the projection.
        return unused


class Lasso(ShardedModule):
    """One task's learned mix of the backbone's last stages, which also normalises that task's gradient.

    Args:
        num_stages: The number of stages that are mixed.
        gradient_norm: The norm to which the gradient is scaled, on a running average, as it flows back.
    """

    mean_square: Tensor  # This is the EMA of the gradient's squared norm, or 0 before the first step.

    def __init__(self, num_stages: int, gradient_norm: float) -> None:
        super().__init__()
        self.gradient_norm = gradient_norm
        self.mix = nn.Parameter(_INITIAL_MIX_RATIO ** torch.arange(num_stages).flip(0))
        self.register_buffer("mean_square", torch.tensor(0.0))

    @property
    def weights(self) -> Tensor:
        """The stages' weights, scaled to an L2 norm of 1."""
        return normalize(self.mix, dim=0)

    def forward(self, stages: Tensor) -> Tensor:
        """Mixes feature maps of shape (stages, N, C, t, h, w) into one of shape (N, C, t, h, w)."""
        # Several tasks read the same tensor. A hook on a view of it sees only this task's gradient.
        stages = stages.view_as(stages)
        stages.register_hook(self._normalize_gradient)
        return (self.weights.view(-1, 1, 1, 1, 1, 1) * stages).sum(dim=0)

    def _normalize_gradient(self, gradient: Tensor) -> Tensor:
        # The loop weights each process's loss by its shard's size, but all must measure the same norm.
        squared_norm = gradient.float().square().sum() / self.shard.loss_weight**2
        average = self.mean_square.lerp(squared_norm, _GRADIENT_NORM_UPDATE_RATE)
        self.mean_square = torch.where(self.mean_square > 0, average, squared_norm)
        return (self.gradient_norm * gradient / (self.mean_square + 1e-12).sqrt()).to(gradient.dtype)


class Multitask(Method):
    """Multi-task self-supervision (Doersch and Zisserman 2017) trains one backbone on four pretext tasks.

    The tasks are exemplar matching, the relative position of two jigsaw tiles, colourisation of a grey clip,
    and motion segmentation. Each task's head reads its own sparse mix of the backbone's last stages, which
    the paper calls the lasso.
    The run logs the terms as `exemplar_loss`, `position_loss`, `colour_loss` and `motion_loss`.

    Paper: <https://arxiv.org/abs/1708.07860>

    Departures: The lasso mixes the last three stages, where the paper mixes 23 residual units. A timm model
    counts as one stage, and so has no lasso. Each task's gradient is divided by its running norm where it
    enters the backbone, in place of a separate RMSProp optimiser for each task. The inputs are harmonised
    only with `view: lightness`. The motion mask is thresholded optical flow. With `--paper`, the ResNet keeps
    its last stage, and the crops, the learning rate, the batch and the length are vcl's.
    """

    Options = MultitaskOptions
    options: MultitaskOptions

    def __init__(self, encoder: ClipEncoder, options: MultitaskOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require_jigsaw_support(encoder, run)
        require_parameter_free_pooling(encoder)
        width = encoder.width
        stage_widths = encoder.backbone.compute_stage_widths(run.frames, run.size)[-_NUM_MIXED_STAGES:]
        self.mixed_stages = range(-len(stage_widths), 0)
        self.sampler = options.build_sampler(2)
        self.widen = nn.ModuleList(nn.Conv3d(stage_width, width, 1) for stage_width in stage_widths[:-1])
        self.lassos = nn.ModuleDict()
        for task in _TASKS:
            gradient_norm = options.exemplar_weight if task == "exemplar" else 1.0
            self.lassos[task] = Lasso(len(stage_widths), gradient_norm)
        self.exemplar = options.build_head(width)
        self.position = build_mlp_head(2 * width, _NUM_OUTER_TILES, options.projection_width, 1)
        self.colour = nn.Conv3d(width, _CHROMA_BINS_PER_AXIS**2, 1)
        self.motion = nn.Conv3d(width, _MASK_PIXELS_PER_CELL**2, 1)
        self.loss = options.build_loss()

    def views(self) -> list[View]:
        return [self.encoder.view, FlowView()]

    def step(self, batch: Batch) -> StepResult:
        # A sample's first clip is encoded as it is, and its second in grey, for colourisation.
        first_clips, second_clips = batch.clips.unbind(1)
        grey_clips = second_clips.mean(dim=1, keepdim=True).expand_as(second_clips)
        clips = torch.stack([first_clips, grey_clips], dim=1).flatten(0, 1)
        encoded = self.encoder.encode(clips, self.mixed_stages)
        stages = self._stack_stages(encoded.maps)
        first_stages = stages[:, ::2]
        grey_stages = stages[:, 1::2]

        projected = self.exemplar(self.lassos["exemplar"](stages).mean(dim=(2, 3, 4)))
        exemplar_loss = self.loss(Pairing.within(projected, batch.flat_samples))
        position_loss = self._compute_position_loss(batch)
        colour_loss = self._compute_colour_loss(grey_stages, batch)
        motion_loss = self._compute_motion_loss(first_stages, batch.to_second_view())
        l1_norm = sum(lasso.weights.abs().sum() for lasso in self.lassos.values() if isinstance(lasso, Lasso))
        loss = exemplar_loss + position_loss + colour_loss + motion_loss + self.options.lasso * l1_norm
        metrics = {
            "exemplar_loss": exemplar_loss.detach(),
            "position_loss": position_loss.detach(),
            "colour_loss": colour_loss.detach(),
            "motion_loss": motion_loss.detach(),
        }
        return StepResult(loss, encoded.pooled, projected, metrics)

    def _compute_position_loss(self, batch: Batch) -> Tensor:
        """Classifies where a random outer tile of the first clip lies, given also the centre tile."""
        tiles = cut_jigsaw_tiles(batch.clips[:, 0])
        positions = torch.randint(_NUM_OUTER_TILES, batch.samples.shape, device=tiles.device)
        tile_indices = torch.where(positions < _CENTRE_TILE, positions, positions + 1)
        rows = torch.arange(len(tiles), device=tiles.device)
        outer_tiles = tiles[rows, batch.shard.select_local(tile_indices)]
        tile_pairs = torch.stack([tiles[:, _CENTRE_TILE], outer_tiles], dim=1).flatten(0, 1)
        # The running statistics must describe whole clips, which are what the finished encoder sees.
        with preserve_running_stats(self.encoder):
            maps = self.encoder.encode(tile_pairs, self.mixed_stages).maps
        features = self.lassos["position"](self._stack_stages(maps)).mean(dim=(2, 3, 4))
        logits = self.position(features.reshape(len(positions), -1)).float()
        return cross_entropy(logits, positions)

    def _compute_colour_loss(self, grey_stages: Tensor, batch: Batch) -> Tensor:
        """Classifies the mean chroma under each cell of the second clip, which was encoded in grey."""
        logits = self.colour(self.lassos["colour"](grey_stages)).float()
        cell_colours = batch.shard.all_gather(adaptive_avg_pool(batch.clips[:, 1], logits.shape[2:]))
        chroma = rgb_to_lab(cell_colours)[:, 1:]
        bins = (chroma / _CHROMA_BIN_WIDTH + _CHROMA_BINS_PER_AXIS / 2).long()
        a_bins, b_bins = bins.clamp(0, _CHROMA_BINS_PER_AXIS - 1).unbind(1)
        return cross_entropy(logits, a_bins * _CHROMA_BINS_PER_AXIS + b_bins)

    def _compute_motion_loss(self, stages: Tensor, flow_batch: Batch) -> Tensor:
        """Predicts in what fraction of the first clip's frames each pixel of a coarse mask moves."""
        logits = self.motion(self.lassos["motion"](stages)).float().mean(dim=2)
        logits = pixel_shuffle(logits, _MASK_PIXELS_PER_CELL)
        quantised_flow = adaptive_avg_pool(flow_batch.clips[:, 0, :2], logits.shape[2:])
        flow = dequantize_flow(flow_batch.shard.all_gather(quantised_flow)).flatten(3)  # (B, 2, T, pixels)
        camera_flow = flow.median(dim=3, keepdim=True).values
        is_moving = (flow - camera_flow).square().sum(dim=1) > MOTION_THRESHOLD**2
        return binary_cross_entropy_with_logits(logits.flatten(1), is_moving.float().mean(dim=1))

    def _stack_stages(self, maps: list[Tensor]) -> Tensor:
        """Gives the feature maps the last one's shape, and stacks them (stages, N, C, t, h, w)."""
        last_map = maps[-1]
        widened = [
            widen(adaptive_avg_pool(feature_map.float(), last_map.shape[2:]))
            for widen, feature_map in zip(self.widen, maps[:-1], strict=True)
        ]
        return torch.stack([*widened, last_map])
