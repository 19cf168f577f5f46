"""Predictive coding (CPC, DPC and MemDPC), which predicts a video's later clips from its earlier ones."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from vclcli.core.backbones.blockwise import BlockwiseBackbone
from vclcli.core.backbones.pooling import RecurrentPooling
from vclcli.core.encoders.clip import ClipEncoder, EncoderOutput
from vclcli.core.losses.pairing import Pairing
from vclcli.core.projections.recurrent import AGGREGATORS
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.moments import ConsecutiveClipSampler, RandomClipSampler
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ContrastOptions, HeadOptions, Width
from vclcli.methods.requirements import require_parameter_free_pooling
from vclcli.support.errors import UsageError, require
from vclcli.support.settings import Fraction, Settings, one_of


class PredictiveOptions(ContrastOptions):
    """The recipe keys of the method `cpc`."""

    context_clips: int = Field(
        5, ge=1, le=32, description="The number of consecutive clips that are aggregated into the context."
    )
    future_clips: int = Field(
        3, ge=1, le=32, description="The number of following clips that are predicted from the context."
    )
    aggregator: Annotated[str, one_of(AGGREGATORS)] = Field(
        "conv_gru",
        description="The recurrent network that builds the context: a `gru` on each clip's mean, or a "
        "convolutional GRU with 1x1 (`conv_gru`) or 3x3 (`conv_gru_3x3`) kernels. `rectified_conv_gru` "
        "is `conv_gru` behind a ReLU.",
    )
    same_crop: bool = Field(True, description="Whether all clips of a sample share one crop and one flip.")
    flicker: Fraction = Field(
        0.0,
        description="The strength of per-frame colour jitter. Each channel of each frame is multiplied by a "
        "random gain that differs from 1 by at most this much, so that pixel matching cannot solve the task.",
    )


class DpcOptions(PredictiveOptions):
    """The recipe keys of the method `dpc`."""

    keep_aggregator: bool = Field(
        False,
        description="Whether the finished encoder includes the GRU, as in the paper. The GRU is then the "
        "encoder's `pooling`, the context and the future are the blocks of one clip (`block_frames`), and "
        "there is no projection head.",
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        if self.keep_aggregator:
            unused |= dict.fromkeys(
                [*HeadOptions.model_fields, "aggregator", "same_crop"], "keep_aggregator is true"
            )
        return unused


class MemDpcOptions(DpcOptions):
    """The recipe keys of the method `memdpc`."""

    memory_slots: Width = Field(
        1024, description="The number of learned vectors in the memory from which predictions are mixed."
    )


class PredictiveCoding(Method):
    """The base class of the methods that predict the latents of future clips from a recurrent context.

    A prediction's positive is the latent of the same video, time and position. All others are negatives.

    Attributes:
        stages: The backbone stages whose feature maps `compute_latents` reads.
    """

    Options: ClassVar[type[Settings]] = PredictiveOptions
    options: PredictiveOptions
    stages: tuple[int, ...] = ()

    def __init__(self, encoder: ClipEncoder, options: PredictiveOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.build_sequence_parts()
        self.loss = options.build_loss()

    def build_sequence_parts(self) -> None:
        """Sets the sampler of the sequences, the head that gives their latents, and their aggregator."""
        options = self.options
        self.sampler = ConsecutiveClipSampler(options.context_clips + options.future_clips)
        self.sampler.same_crop = options.same_crop
        self.head = options.build_head(self.encoder.width)
        self.aggregator = AGGREGATORS[options.aggregator](options.projection_size)

    def compute_latents(self, encoded: EncoderOutput) -> Tensor:
        """Returns the latent maps (B x V, D, h, w) of B sequences of V clips. They are what is predicted."""
        raise NotImplementedError

    def predict(self, context: Tensor) -> list[Tensor]:
        """Predicts a latent map (B, D, h, w) for each future clip, from the aggregator's state."""
        raise NotImplementedError

    def step(self, batch: Batch) -> StepResult:
        clips = batch.flat_clips
        if self.options.flicker > 0:
            clips = self._add_flicker(clips, batch)
        encoded = self.encoder.encode(clips, self.stages)
        latents = self.compute_latents(encoded).unflatten(0, (len(batch.samples), -1))  # (B, V, D, h, w)
        future = latents[:, self.options.context_clips :]
        context = self.aggregator.forward_sequence(latents[:, : self.options.context_clips])
        predicted = torch.stack(self.predict(context), dim=1).expand_as(future)

        # Each cell of each future clip becomes a row, and is a group of its own.
        anchors = predicted.movedim(2, -1).flatten(0, 3)
        targets = future.movedim(2, -1).flatten(0, 3)
        cell_indices = torch.arange(len(targets), device=targets.device)
        loss = self.loss(Pairing.across(anchors, cell_indices, targets, cell_indices))
        return StepResult(loss, encoded.pooled, targets)

    def _add_flicker(self, clips: Tensor, batch: Batch) -> Tensor:
        # Gains are drawn for the whole batch, so that the result does not depend on the world size.
        num_channels, num_frames = clips.shape[1:3]
        gains = clips.new_empty(batch.shape.numel(), num_channels, num_frames, 1, 1)
        gains.uniform_(-self.options.flicker, self.options.flicker)
        return (clips * (1 + batch.shard.select_local(gains))).clamp_(max=1)


class Cpc(PredictiveCoding):
    """Contrastive Predictive Coding (van den Oord et al. 2018) predicts the embeddings of future clips.

    A GRU aggregates the first clips into a context. A separate linear map for each time offset then predicts
    a later clip, which must be picked out from all other future clips of the batch.

    Paper: <https://arxiv.org/abs/1807.03748>

    Departures: A sequence gives one context, after `context_clips`, where the paper has one at every step.
    The paper has no experiment on video. `--paper` takes its network for images, with the last stage that the
    paper leaves out, and the frame rate and the length are vcl's.
    """

    def __init__(self, encoder: ClipEncoder, options: PredictiveOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        size = options.projection_size
        self.offsets = nn.ModuleList(
            nn.Conv2d(size, size, 1, bias=False) for _ in range(options.future_clips)
        )

    def compute_latents(self, encoded: EncoderOutput) -> Tensor:
        embeddings: Tensor = self.head(encoded.features)
        return embeddings[:, :, None, None]

    def predict(self, context: Tensor) -> list[Tensor]:
        return [offset(context) for offset in self.offsets]


class Dpc(PredictiveCoding):
    """Dense Predictive Coding (Han et al. 2019) predicts every cell of the feature maps of future clips.

    A convolutional GRU aggregates the first clips into a context. The future is predicted one clip at a time,
    and each prediction is fed back into the GRU. Other videos, times and positions are all negatives.

    Paper: <https://arxiv.org/abs/1909.04656>

    Departures: Without `keep_aggregator`, which `--paper` sets, the targets pass through a projection head,
    and the run delivers the backbone without the GRU. From frame to frame, only the gain of each colour
    varies, and only if `flicker` is set. A video that is too short repeats its last frame, where the authors
    leave it out. The GRU has no dropout. The learning rate drops at a fixed time, and not when the loss
    levels off.
    """

    Options: ClassVar[type[Settings]] = DpcOptions
    options: DpcOptions
    stages = (-1,)

    def __init__(self, encoder: ClipEncoder, options: DpcOptions, run: Run) -> None:
        if options.keep_aggregator:
            options = options.model_copy(update={"projection_size": encoder.width})
        super().__init__(encoder, options, run)
        size = options.projection_size
        self.predictor = nn.Sequential(nn.Conv2d(size, size, 1), nn.ReLU(), self.build_last_layer(size))

    def build_sequence_parts(self) -> None:
        encoder, options = self.encoder, self.options
        if not options.keep_aggregator:
            require_parameter_free_pooling(encoder)
            super().build_sequence_parts()
            self.norm = nn.BatchNorm1d(encoder.width, affine=False)
            return
        num_blocks = options.context_clips + options.future_clips
        time_steps = encoder.compute_grid(self.run.frames, self.run.size)[0]
        is_blockwise = isinstance(encoder.backbone, BlockwiseBackbone) and time_steps == num_blocks
        require(is_blockwise, f"With keep_aggregator, frames must be {num_blocks} times block_frames.")
        if not isinstance(encoder.pooling, RecurrentPooling):
            raise UsageError("With keep_aggregator, the pooling is the GRU. Set pooling to conv_gru.")
        self.sampler = RandomClipSampler(1)
        self.aggregator = encoder.pooling.aggregator

    def build_last_layer(self, size: int) -> nn.Module:
        """Builds the predictor's output layer, which keeps the shape (B, size, h, w)."""
        return nn.Conv2d(size, size, 1)

    def compute_latents(self, encoded: EncoderOutput) -> Tensor:
        if self.options.keep_aggregator:
            return encoded.maps[-1].transpose(1, 2).flatten(0, 1)
        cells = encoded.maps[-1].mean(dim=2).movedim(1, -1)  # (N, h, w, C)
        latents: Tensor = self.head(self.norm(cells.flatten(0, 2)))
        return latents.view(*cells.shape[:3], -1).movedim(-1, 1)

    def predict(self, context: Tensor) -> list[Tensor]:
        predictions = [self.predictor(context)]
        while len(predictions) < self.options.future_clips:
            context = self.aggregator(predictions[-1], context)
            predictions.append(self.predictor(context))
        return predictions


class MemDpc(Dpc):
    """MemDPC (Han et al. 2020) is DPC whose predictions are softmax mixtures of learned memory slots.

    Paper: <https://arxiv.org/abs/2008.01065>

    Departures: It predicts only forwards in time, and trains on one input representation. With `--paper`, its
    batch and its length are those of `dpc`, whose departures apply too.
    """

    Options = MemDpcOptions
    options: MemDpcOptions

    def build_last_layer(self, size: int) -> nn.Module:
        memory = nn.Conv2d(self.options.memory_slots, size, 1, bias=False)
        nn.init.normal_(memory.weight)
        slot_logits = nn.Conv2d(size, self.options.memory_slots, 1)
        return nn.Sequential(slot_logits, nn.Softmax(dim=1), memory)
