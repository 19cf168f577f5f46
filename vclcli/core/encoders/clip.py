"""The video encoder: the part of a training run that is used afterwards."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.checkpoint import checkpoint

from vclcli.core.backbones.base import Backbone
from vclcli.core.backbones.pooling import MeanPooling, ParameterFreePooling
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.backbones.tokens import Grid, tokens_to_map
from vclcli.core.batch_norm import preserve_running_stats
from vclcli.core.encoders.whitening import Whitening
from vclcli.core.sharding import BatchShard, ShardedModule
from vclcli.core.views import View

_STANDARDIZE_MOMENTUM = 0.05
_ZOOM_MARGIN_DIVISOR = 8  # Test-time augmentation cuts an eighth of the width off each edge.


class _EncoderTuple(NamedTuple):
    maps: list[Tensor]
    pooled: Tensor
    features: Tensor


class EncoderOutput(_EncoderTuple):
    """The result of `ClipEncoder.encode` for N clips. It unpacks as `maps, pooled, features`.

    Attributes:
        maps: The feature maps (N, C, t, h, w) of the stages that were asked for, in that order.
        pooled: The pooled vectors (N, width), before standardisation, which would hide a collapse.
        features: The standardised vectors (N, width). In eval mode they are whitened too.
        tokens: The backbone's tokens (N, K, width), or `None` without `return_tokens`. With `keep` they are
            those of the kept cells, in its order.
        grid: The number of cells (t, h, w) in time, height and width, or `None` without `return_tokens`.
    """

    tokens: Tensor | None = None
    grid: Grid | None = None


class _Request(NamedTuple):
    """The arguments of `encode` that are the same for every chunk."""

    stages: Sequence[int]
    skip_view: bool
    return_tokens: bool


class _MaskedInput(NamedTuple):
    """The clips that `encode` was given together with a mask."""

    clips: Tensor
    skip_view: bool


class _LocalOutput(NamedTuple):
    """The results for the clips of this process, before gathering and standardisation."""

    maps: list[Tensor]
    pooled: Tensor
    tokens: Tensor | None = None
    grid: Grid | None = None


class ClipEncoder(ShardedModule):
    """Encodes video clips with a view, a backbone and a pooling. It is unrelated to the model CLIP.

    By default, the pooled vectors are then standardised and whitened with running statistics of the training
    clips, which makes them fit for comparison by cosine similarity.

    Args:
        view: The input representation, such as normalised RGB or frame differences.
        backbone: The network.
        pooling: The module that pools feature maps (N, width, t, h, w) into vectors (N, width). Mean pooling
            stands for the backbone's own pooled vector.
        standardize: Whether to standardise and whiten. Turn it off for an embedding space that is already
            aligned with another, such as that of a text encoder.

    Attributes:
        width: The dimension of the embeddings.
        backbone: The network.
        view: The input representation.
        second_look: Whether calling the encoder in eval mode applies test-time augmentation.
    """

    def __init__(
        self, view: View, backbone: Backbone, pooling: nn.Module, *, standardize: bool = True
    ) -> None:
        super().__init__()
        self.view = view
        self.backbone = backbone
        self.pooling = pooling
        self.standardise = nn.Sequential()
        if standardize:
            self.standardise.append(
                nn.BatchNorm1d(backbone.width, affine=False, momentum=_STANDARDIZE_MOMENTUM)
            )
            self.standardise.append(backbone.build_whitening())
        self.width = backbone.width
        self.second_look = False
        # These two describe the current training step, for `end_step`.
        self._has_seen_whole_clips = False
        self._masked_input: _MaskedInput | None = None

    def encode(
        self,
        clips: Tensor,
        stages: Sequence[int] = (),
        *,
        keep: Tensor | None = None,
        return_tokens: bool = False,
        gather: bool = True,
        skip_view: bool = False,
    ) -> EncoderOutput:
        """Encodes clips, or only some of their cells.

        Masked clips never update the running statistics of batch norm, standardisation or whitening, because
        the finished model sees whole clips. If a method gives this encoder only masked clips, the training
        loop fits those statistics by encoding the same clips whole in some steps.

        Args:
            clips: Clips (N, 3, T, H, W) with values in [0, 1]. With several processes, these are the clips
                of this process, ordered sample by sample.
            stages: The indices of the backbone's stages whose feature maps to return; -1 is the last. They
                cannot be combined with `keep`.
            keep: The cells to encode, as int64 indices (N, K) into the flattened grid of `compute_grid`, on
                the clips' device. The mask applies to the view's output. To any pooling but the mean, the
                dropped cells are zeros. `None` keeps every cell.
            return_tokens: Whether to return the backbone's tokens and their grid.
            gather: Whether, in training, to return the results for the clips of all processes, as a loss
                that compares samples needs. Pass `False` for a loss that is a mean over the samples, each
                taken alone. The encoder's batch norms see the whole batch either way, but a batch norm in
                a head then sees only this process's clips.
            skip_view: Whether the clips have already been through a view.

        Returns:
            The feature maps, the pooled vectors and the standardised features, and the tokens if asked for.
        """
        if keep is not None and stages:
            raise ValueError("A masked clip has no feature maps. Pass return_tokens=True in place of stages.")
        if keep is not None and (keep.ndim != 2 or len(keep) != len(clips)):
            raise ValueError(f"keep has the shape {tuple(keep.shape)}. It must be ({len(clips)}, K).")
        if self.training and keep is None:
            self._has_seen_whole_clips = True
        elif self.training:
            self._masked_input = _MaskedInput(clips.detach(), skip_view)

        shard = self.shard if self.training else BatchShard()
        request = _Request(stages, skip_view, return_tokens)
        chunked = self.training and self.chunk_size > 0
        with nullcontext() if keep is None else preserve_running_stats(self):
            with shard.local_forward(clips.device, sync_batch_norm=not chunked):
                if chunked:
                    local = self._encode_in_chunks(clips, keep, request)
                else:
                    local = self._encode_local(clips, keep, request)
            if gather:
                pooled = shard.all_gather(local.pooled)
                maps = [shard.all_gather(stage) for stage in local.maps]
                output = EncoderOutput(maps, pooled, self.standardise(pooled))
            else:
                output = EncoderOutput(local.maps, local.pooled, self._standardize_local(local.pooled, shard))
        if local.tokens is not None:
            output.tokens = shard.all_gather(local.tokens) if gather else local.tokens
            output.grid = local.grid
        return output

    def forward(self, clips: Tensor) -> Tensor:
        """Computes the clips' features.

        In eval mode with `second_look`, it adds the features of each clip's centre, enlarged and mirrored.

        Args:
            clips: Clips (N, 3, T, H, W) with values in [0, 1].

        Returns:
            The features (N, width), which are not of unit length.
        """
        return self.compute_features(clips)[0]

    def compute_features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the result of `forward`, and the same before standardisation and whitening."""
        _, pooled, features = self.encode(clips)
        if self.training or not self.second_look:
            return features, pooled
        margin = clips.shape[-1] // _ZOOM_MARGIN_DIVISOR
        centre = clips[..., margin:-margin, margin:-margin]
        enlarged = interpolate(centre.flatten(1, 2), clips.shape[-2:], mode="bilinear")
        second = self.encode(torch.unflatten(enlarged, 1, (3, -1)).flip(-1))
        return features + second.features, pooled + second.pooled

    def compute_grid(self, frames: int, size: int) -> Grid:
        """Finds the grid of tokens, so that a mask can be drawn before any clip is encoded.

        Args:
            frames: The number of frames that the backbone sees, which is `run.frames`.
            size: The height and width of a clip in pixels, which is `run.size`.

        Returns:
            The number of cells (t, h, w) in time, height and width. The cells divide the clip evenly, and
            cell (i, j, k) has the index `(i * h + j) * w + k`.
        """
        return self.backbone.compute_grid(frames, size, size)

    def end_step(self, *, update_statistics: bool) -> None:
        """Ends a training step. The training loop calls this on every process.

        Args:
            update_statistics: Whether to update the running statistics, if all of the step's clips were
                masked. That costs one forward pass of whole clips.
        """
        masked = self._masked_input
        if update_statistics and masked is not None and not self._has_seen_whole_clips:
            with torch.no_grad():
                self.encode(masked.clips, skip_view=masked.skip_view)
        self._has_seen_whole_clips = False
        self._masked_input = None

    def forward_stages(self, clips: Tensor, *, skip_view: bool = False) -> list[Tensor]:
        """Computes the feature maps of every stage, with no chunking and no gathering.

        Args:
            clips: Clips (N, 3, T, H, W) with values in [0, 1].
            skip_view: Whether the clips have already been through a view.

        Returns:
            One tensor (N, C, t, h, w) for each of the backbone's stages.
        """
        return self.backbone.forward_stages(self._prepare_input(clips, skip_view))

    def pool(self, last_map: Tensor) -> Tensor:
        """Applies the encoder's pooling.

        Args:
            last_map: Feature maps (N, width, t, h, w).

        Returns:
            Vectors (N, width) in float32.
        """
        if not isinstance(self.pooling, ParameterFreePooling):
            last_map = last_map.float()
        pooled: Tensor = self.pooling(last_map)
        return pooled.float()

    def _prepare_input(self, clips: Tensor, skip_view: bool) -> Tensor:
        inputs: Tensor = clips if skip_view else self.view(clips)
        if self.backbone.use_channels_last and inputs.device.type != "mps":
            inputs = inputs.contiguous(memory_format=torch.channels_last_3d)
        return inputs

    def _encode_local(self, clips: Tensor, keep: Tensor | None, request: _Request) -> _LocalOutput:
        inputs = self._prepare_input(clips, request.skip_view)
        if isinstance(self.backbone, StagedBackbone) and keep is None and not request.return_tokens:
            # Laying feature maps out as tokens can copy them, so it is done only on request.
            all_maps = self.backbone.forward_stages(inputs)
            return _LocalOutput([all_maps[stage] for stage in request.stages], self.pool(all_maps[-1]))

        if keep is None:
            output, all_maps = self.backbone.forward_features_and_stages(inputs)
        else:
            output, all_maps = self.backbone.forward_features(inputs, keep), []
        if isinstance(self.pooling, MeanPooling):
            pooled = output.pooled.float()
        elif keep is None:
            pooled = self.pool(all_maps[-1])
        else:
            pooled = self.pool(tokens_to_map(output.tokens, output.grid, keep))
        maps = [all_maps[stage] for stage in request.stages]
        return _LocalOutput(maps, pooled, output.tokens if request.return_tokens else None, output.grid)

    def _encode_in_chunks(self, clips: Tensor, keep: Tensor | None, request: _Request) -> _LocalOutput:
        """Encodes with a gradient cache: each chunk runs again once the gradient of its output is known.

        Paper: <https://arxiv.org/abs/2101.06983>
        """
        num_chunks = math.ceil(len(clips) / self.chunk_size)
        keep_chunks = [None] * num_chunks if keep is None else keep.tensor_split(num_chunks)
        chunks: list[_LocalOutput] = [
            checkpoint(
                self._encode_local,
                chunk,
                chunk_keep,
                request,
                use_reentrant=False,
                # The second pass must not count the chunk in the running statistics again.
                context_fn=lambda: (nullcontext(), preserve_running_stats(self)),
            )
            for chunk, chunk_keep in zip(clips.tensor_split(num_chunks), keep_chunks, strict=True)
        ]
        maps = [torch.cat([chunk.maps[index] for chunk in chunks]) for index in range(len(request.stages))]
        pooled = torch.cat([chunk.pooled for chunk in chunks])
        tokens = [chunk.tokens for chunk in chunks if chunk.tokens is not None]
        return _LocalOutput(maps, pooled, torch.cat(tokens) if tokens else None, chunks[0].grid)

    def _standardize_local(self, pooled: Tensor, shard: BatchShard) -> Tensor:
        """Standardises this process's rows, and keeps the running statistics equal on all processes."""
        with shard.sync_batch_norm():
            features: Tensor = self.standardise(pooled)
        for layer in self.standardise:
            if isinstance(layer, Whitening) and layer.momentum > 0:
                shard.average_in_place(layer.correlation)
        return features
