"""The contract of a video backbone: clips go in, and tokens on a grid and a pooled vector come out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from vclcli.core.backbones.tokens import Grid, tokens_to_map
from vclcli.core.encoders.whitening import Whitening
from vclcli.core.precision import disable_autocast

# All backbones share the few functions that are compiled, and each new input shape compiles one again.
_RECOMPILE_LIMIT = 64


class StreamSpec(NamedTuple):
    """The values of the recipe keys of the same names, which shape the backbone `image_motion`."""

    motion_network: str = "motion"
    motion_size: int = 32
    motion_weight: float = 0.5
    image_weight: float = 1
    head_weight: float = 0


class BackboneSpec(NamedTuple):
    """The settings that a backbone may need in order to be built.

    Attributes:
        num_frames: The number of frames in a clip.
        image_size: The height and width of a clip, in pixels.
        image_model: The name of the timm model, for backbones that are built on one.
        hf_config: The configuration of a network from `transformers` as JSON, for backbones that are built
            on one.
        will_be_loaded: Whether the library's weights are about to be replaced, so that none need be drawn.
        streams: The parts of a backbone that joins an image model with a motion network.
    """

    num_frames: int
    image_size: int
    image_model: str = "resnet18"
    hf_config: str = ""
    will_be_loaded: bool = False
    streams: StreamSpec = StreamSpec()


class BackboneOutput(NamedTuple):
    """The result of `Backbone.forward_features` for N clips.

    Attributes:
        tokens: The features (N, K, width) of each kept cell, in the order of `keep`. Without a mask, K is
            t x h x w, and the cells are in that order.
        grid: The number of cells (t, h, w) in time, height and width, whether kept or not.
        pooled: One vector for each clip (N, width), which depends on the kept cells alone.
    """

    tokens: Tensor
    grid: Grid
    pooled: Tensor


class Backbone(nn.Module):
    """Base class of video networks. A subclass needs to implement only `forward_features`.

    Args:
        width: The dimension of a token, and of the pooled vector.

    Attributes:
        width: The dimension of a token, and of the pooled vector.
        stream_widths: The widths of the sub-networks that share no weights, in the order in which their
            features are concatenated. Most backbones have one.
        upstream_keys: For each key of the state dict, its name in the library that published the network.
            It is empty if no library's weights fit.
        use_channels_last: Whether the input should be in the `channels_last_3d` memory format.
        has_patch_cells: Whether each cell lies at the centre of its block of pixels, as a ViT's patch does.
            A padded convolution centres it on the block's first pixel.
    """

    use_channels_last = False
    has_patch_cells = False
    _compiled_methods: ClassVar[tuple[str, ...]] = ("forward_features",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.stream_widths: tuple[int, ...] = (width,)
        self.upstream_keys: dict[str, str] = {}
        self._grids: dict[tuple[int, int, int], Grid] = {}

    def forward_features(self, clips: Tensor, keep: Tensor | None = None) -> BackboneOutput:
        """Encodes clips, or only some of their cells.

        Args:
            clips: Normalised clips (N, 3, T, H, W).
            keep: The cells to encode, as int64 indices (N, K) into the flattened grid, with none repeated in
                a row. No pixel of any other cell may affect the result. `None` keeps every cell.

        Returns:
            The tokens of the kept cells, the grid, and one pooled vector for each clip.
        """
        raise NotImplementedError

    def forward_features_and_stages(self, clips: Tensor) -> tuple[BackboneOutput, list[Tensor]]:
        """Computes the results of `forward_features` and of `forward_stages` in one pass.

        Args:
            clips: Normalised clips (N, 3, T, H, W).

        Returns:
            The features of the whole clips, and each stage's feature maps.
        """
        output = self.forward_features(clips)
        return output, [tokens_to_map(output.tokens, output.grid)]

    def forward_stages(self, clips: Tensor) -> list[Tensor]:
        """Computes each stage's feature maps. By default there is one stage: the tokens on their grid.

        Args:
            clips: Normalised clips (N, 3, T, H, W).

        Returns:
            One tensor (N, C, t, h, w) for each stage. The last has `width` channels.
        """
        return self.forward_features_and_stages(clips)[1]

    def forward_finest_stages(self, clips: Tensor) -> list[Tensor]:
        """Computes the feature maps that show best where the network responds, for visualisation.

        Args:
            clips: Normalised clips (N, 3, T, H, W).

        Returns:
            Feature maps (N, C, t, h, w), by default those of `forward_stages`.
        """
        return self.forward_stages(clips)

    def forward(self, clips: Tensor) -> Tensor:
        """Computes the last stage's feature maps.

        Args:
            clips: Normalised clips (N, 3, T, H, W).

        Returns:
            Feature maps (N, width, t, h, w).
        """
        return self.forward_stages(clips)[-1]

    def compute_grid(self, frames: int, height: int, width: int) -> Grid:
        """Finds the grid of tokens, by encoding a blank clip once for each input shape.

        Args:
            frames: The number of frames in a clip.
            height: The height of a clip, in pixels.
            width: The width of a clip, in pixels.

        Returns:
            The number of cells (t, h, w) in time, height and width.
        """
        shape = (frames, height, width)
        if shape not in self._grids:
            with self._probe(shape) as clip:
                self._grids[shape] = self.forward_features(clip).grid
        return self._grids[shape]

    def compute_stage_shapes(self, frames: int, size: int) -> list[torch.Size]:
        """Finds the shape of each stage's feature map, by encoding a blank clip.

        Args:
            frames: The number of frames in a clip.
            size: The height and width of a clip, in pixels.

        Returns:
            One shape (C, t, h, w) for each stage.
        """
        with self._probe((frames, size, size)) as clip:
            return [maps.shape[1:] for maps in self.forward_stages(clip)]

    def compute_stage_widths(self, frames: int, size: int) -> list[int]:
        """Finds the number of channels of each stage, by encoding a blank clip.

        Args:
            frames: The number of frames in a clip.
            size: The height and width of a clip, in pixels.

        Returns:
            One number for each stage.
        """
        return [shape[0] for shape in self.compute_stage_shapes(frames, size)]

    def build_whitening(self) -> Whitening:
        """Builds the whitening that suits this backbone's pooled vector.

        Returns:
            A module that has gathered no statistics yet.
        """
        return Whitening(self.width)

    def compile_for_training(self) -> None:
        """Applies `torch.compile` in training mode. Evaluation during a run is too rare to repay it."""
        torch._dynamo.config.recompile_limit = _RECOMPILE_LIMIT
        for name in self._compiled_methods:
            setattr(self, name, self._compile_method(getattr(self, name)))

    def _compile_method(self, eager: Callable[..., Any]) -> Callable[..., Any]:
        compiled = torch.compile(eager, dynamic=False)

        def dispatch(*args: Any, **kwargs: Any) -> Any:
            function = compiled if self.training else eager
            return function(*args, **kwargs)

        return dispatch

    @contextmanager
    def _probe(self, shape: tuple[int, int, int]) -> Iterator[Tensor]:
        """Yields a blank clip, with the network in eval mode so that its statistics and the RNG stay put."""
        device = next(self.parameters()).device
        modes = {module: module.training for module in self.modules()}
        self.eval()
        try:
            # Autocast is off, or it could cache casts of the weights that carry no gradient.
            with torch.no_grad(), disable_autocast(device):
                yield torch.zeros(1, 3, *shape, device=device)
        finally:
            self.train(modes[self])
            for module, training in modes.items():
                module.training = training
