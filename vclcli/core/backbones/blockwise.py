"""Runs any backbone on each block of a clip's frames alone, as DPC does."""

from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone
from vclcli.core.backbones.staged import StagedBackbone


class _Blocks(nn.Module):
    def __init__(self, inner: Backbone, block_frames: int) -> None:
        super().__init__()
        self.inner = inner
        self.block_frames = block_frames

    def forward(self, clips: Tensor) -> Tensor:
        num_blocks = clips.shape[2] // self.block_frames
        blocks = clips.unflatten(2, (num_blocks, self.block_frames)).transpose(1, 2).flatten(0, 1)
        maps: Tensor = self.inner(blocks).mean(dim=2).unflatten(0, (-1, num_blocks))
        return maps.transpose(1, 2)


class BlockwiseBackbone(StagedBackbone):
    """Maps clips (N, 3, T, H, W) to feature maps with one time step for each `block_frames` frames."""

    def __init__(self, inner: Backbone, block_frames: int) -> None:
        super().__init__({"blocks": _Blocks(inner, block_frames)}, inner.width)
        self.has_patch_cells = inner.has_patch_cells
        self.upstream_keys = {f"blocks.inner.{key}": name for key, name in inner.upstream_keys.items()}
