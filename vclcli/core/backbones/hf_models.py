"""The backbone that is a network from `transformers`: an image model on each frame, or a video model."""

from contextlib import nullcontext
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import interpolate

from vclcli.core.backbones.base import Backbone, BackboneOutput, BackboneSpec
from vclcli.core.backbones.hf_families import FAMILIES, Encoded, build_config, get_network_class, parse_config
from vclcli.core.backbones.tokens import Grid, blank_dropped_cells, select_tokens


class HfBackbone(Backbone):
    """Gives the network's patch tokens on a grid, and pools them as the library does.

    An image model encodes each frame alone, and the frames' vectors are averaged. A mask blanks the pixels of
    the dropped cells, and the pooled vector is then the mean of the kept tokens.

    Attributes:
        net: The library's network.
        cells_per_side: The number of patches along each side of a frame.
        is_siglip: Whether the network is a SigLIP.
    """

    has_patch_cells = True
    _compiled_methods: ClassVar[tuple[str, ...]] = ("_encode",)

    def __init__(self, spec: BackboneSpec) -> None:
        from transformers.initialization import no_init_weights

        values = parse_config(spec.hf_config)
        family = FAMILIES[values["model_type"]]
        if family.reads_video:  # Their positions are computed, so the same weights take any clip.
            values |= dict.fromkeys(("image_size", "crop_size"), spec.image_size)
            values |= dict.fromkeys(("num_frames", "frames_per_clip"), spec.num_frames)
        config = build_config(values)
        super().__init__(getattr(config, family.width_key))
        self._family = family
        self.is_siglip: bool = values["model_type"] == "siglip_vision_model"
        self._size = spec.image_size
        self._num_frames = spec.num_frames
        self._frames_per_cell: int = config.tubelet_size if family.reads_video else 1
        self.cells_per_side: int = spec.image_size // config.patch_size
        if self.cells_per_side < 1 or spec.num_frames < self._frames_per_cell:
            raise ValueError(f"a patch has {self._frames_per_cell} frames of {config.patch_size} pixels")
        with no_init_weights() if spec.will_be_loaded else nullcontext():  # Drawing them takes seconds.
            self.net: Any = _drop_predictor(get_network_class(config)(config).float())
        self.upstream_keys = {f"net.{key}": key for key in self.net.state_dict()}
        self.register_load_state_dict_pre_hook(_rename_weights)  # type: ignore[no-untyped-call]

    def compute_grid(self, frames: int, height: int, width: int) -> Grid:
        frames = self._num_frames if self._family.reads_video else frames
        return (frames // self._frames_per_cell, self.cells_per_side, self.cells_per_side)

    def forward_features(self, clips: Tensor, keep: Tensor | None = None) -> BackboneOutput:
        grid = self.compute_grid(*clips.shape[2:])
        if keep is None:
            tokens, pooled = self._encode(clips)
            return BackboneOutput(tokens, grid, pooled)
        tokens = select_tokens(self._encode(blank_dropped_cells(clips, keep, grid)).tokens, keep)
        return BackboneOutput(tokens, grid, tokens.mean(dim=1))

    def _encode(self, clips: Tensor) -> Encoded:
        """Returns the tokens (N, t x h x w, width) and the vectors (N, width) of clips (N, 3, T, H, W)."""
        num_frames = self._num_frames if self._family.reads_video else clips.shape[2]
        shape = (num_frames, self._size, self._size)
        if clips.shape[2:] != shape:  # Some methods also encode parts of a clip, such as jigsaw tiles.
            clips = interpolate(clips, shape, mode="trilinear")
        frames = clips.transpose(1, 2)
        if self._family.reads_video:
            return self._family.encode(self.net, frames)
        tokens, pooled = self._family.encode(self.net, frames.flatten(0, 1))
        return Encoded(
            tokens.reshape(-1, num_frames * tokens.shape[1], self.width),
            pooled.reshape(-1, num_frames, self.width).mean(dim=1),
        )


class PooledHfModel(nn.Module):
    """Maps clips (B, 3, T, H, W) to an image model's own vectors, as feature maps (B, width, 1, 1, 1)."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.backbone = HfBackbone(spec)
        self.width = self.backbone.width

    @property
    def net(self) -> Any:
        """The library's network."""
        return self.backbone.net

    def forward(self, clips: Tensor) -> Tensor:
        return self.backbone.forward_features(clips).pooled[..., None, None, None]


def extract_weights(net: Any) -> dict[str, Tensor]:
    """Returns those weights of one of the library's networks that `HfBackbone` has."""
    return dict(_drop_predictor(net).state_dict())


def _drop_predictor(net: Any) -> Any:
    """Removes the part of V-JEPA 2 that only its own pretraining uses."""
    if hasattr(net, "predictor"):
        del net.predictor
    return net


def _rename_weights(backbone: HfBackbone, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Lets `transformers` rename the stored weights, if it has renamed its layers since they were stored."""
    prefix += "net."
    stored = {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}
    if not stored or stored.keys() == backbone.net.state_dict().keys():
        return
    net, report = type(backbone.net).from_pretrained(
        None, config=backbone.net.config, state_dict=stored, output_loading_info=True
    )
    for key in stored:
        del weights[prefix + key]
    renamed = extract_weights(net)
    weights.update({prefix + key: renamed[key] for key in renamed.keys() - set(report["missing_keys"])})
