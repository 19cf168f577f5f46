"""Builds a recipe's networks. The same seed gives the same initial weights on every device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.blockwise import BlockwiseBackbone
from vclcli.core.backbones.padding import register_padding_workaround
from vclcli.core.backbones.pooling import POOLINGS
from vclcli.core.backbones.projected import ProjectedBackbone
from vclcli.core.batch_norm import convert_to_group_norm, freeze_batch_norm_stats
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import VIEWS
from vclcli.methods import METHODS
from vclcli.methods.base import Method, Run
from vclcli.methods.networks import InferenceNetworks, NetworkSpec
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import UsageError, first_line, require
from vclcli.training.recipes.run_settings import RunSettings
from vclcli.training.recipes.schema import Recipe

# A weight initialiser loads existing weights into a newly built encoder.
WeightInitializer = Callable[[ClipEncoder], None]

_Network = TypeVar("_Network", bound=nn.Module)
_Networks = TypeVar("_Networks", bound=InferenceNetworks)
_CHANNELS_LAST_BY_NDIM = {4: torch.channels_last, 5: torch.channels_last_3d}


def build_encoder(
    settings: RunSettings, device: torch.device, init_weights: WeightInitializer | None = None
) -> ClipEncoder:
    """Builds the recipe's encoder, with the weights that every method starts from."""
    with _seeded(settings.seed):
        return _place_on_device(_create_encoder(settings, init_weights, settings.view), device)


def build_method(
    recipe: Recipe,
    samples: int,
    device: torch.device,
    classes: int = 0,
    labels: Sequence[int] = (),
    init_weights: WeightInitializer | None = None,
    state_dict: Mapping[str, Tensor] | None = None,
) -> Method:
    """Builds the recipe's method, with all that it needs for training.

    Args:
        recipe: The resolved recipe.
        samples: The number of training samples, which sizes memory banks and the like.
        device: The device to put the method on.
        classes: The number of classes, for a method that uses labels.
        labels: Each sample's class index, or -1 if it has no label.
        init_weights: Loads existing weights into each encoder that the method builds.
        state_dict: The weights that the caller is about to load. The method may read shapes from them.
    """
    settings = recipe.run
    create_encoder = partial(_create_encoder, settings, init_weights)
    run = Run(
        samples=samples,
        batch_size=min(settings.batch_size, samples),
        frames=settings.frames,
        size=settings.size,
        build_encoder=create_encoder,
        num_classes=classes,
        labels=labels,
        pretrained=bool(settings.weights),
        initial_state_dict=state_dict or {},
        fps=settings.fps,
        minutes=settings.minutes,
    )
    with _seeded(settings.seed):
        method = METHODS[settings.method](create_encoder(settings.view), recipe.options, run)
        return _place_on_device(method, device)


def build_inference_networks(
    recipe: Recipe,
    networks_class: type[_Networks],
    device: torch.device,
    num_classes: int,
    state_dict: Mapping[str, Tensor],
) -> _Networks:
    """Builds only the networks that are used after training. The caller loads `state_dict` into them."""
    create_encoder = partial(_create_encoder, recipe.run, None, will_be_loaded=True)
    spec = NetworkSpec(create_encoder, num_classes, state_dict)
    with _seeded(recipe.run.seed):
        networks = networks_class(create_encoder(recipe.run.view), recipe.options, spec)
        return _place_on_device(networks, device)


def _create_encoder(
    settings: RunSettings, init_weights: WeightInitializer | None, view: str, *, will_be_loaded: bool = False
) -> ClipEncoder:
    backbone = _create_backbone(settings, will_be_loaded or init_weights is not None)
    if settings.norm == "group":
        convert_to_group_norm(backbone)
        backbone.upstream_keys = {}  # No published weights fit the converted network.
    elif settings.norm == "frozen":
        freeze_batch_norm_stats(backbone)
    if settings.block_frames:
        backbone = BlockwiseBackbone(backbone, settings.block_frames)
    if settings.output_width:
        require(
            init_weights is None or not settings.weights,
            "output_width is for a network that starts from random weights. Leave it out.",
        )
        backbone = ProjectedBackbone(backbone, settings.output_width)
    pooling = POOLINGS[settings.pooling](backbone.width)
    standardize = settings.whiten and not settings.output_width
    encoder = ClipEncoder(VIEWS[view](), backbone, pooling, standardize=standardize)
    encoder.second_look = settings.second_look and not encoder.view.reads_flow
    if init_weights is not None:
        init_weights(encoder)
    return encoder


def _create_backbone(settings: RunSettings, will_be_loaded: bool) -> Backbone:
    spec = BackboneSpec(
        settings.block_frames or settings.frames,
        settings.size,
        settings.image_model,
        settings.hf_config or "",
        will_be_loaded,
        settings.streams,
    )
    try:
        return INSTALLED_BACKBONES[settings.backbone](spec)
    except NotImplementedError as error:
        raise UsageError(f"The image model {settings.image_model}: {error}. Use late_fusion.") from error
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        # The libraries' models reject an input size with any of these.
        if settings.hf_config:
            raise UsageError(
                f"The network of hf_config cannot be built for clips of {settings.frames} frames and "
                f"{settings.size} pixels ({first_line(error)}). Leave frames and size as --weights sets them."
            ) from error
        if not INSTALLED_BACKBONES[settings.backbone].uses_image_model:
            raise
        raise UsageError(
            f"The image model {settings.image_model} does not take images of {settings.size} pixels "
            f"({first_line(error)}). Set size to its own, most often 224."
        ) from error


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the CPU's RNG, on which all weights are drawn, and restores the caller's RNG state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _place_on_device(network: _Network, device: torch.device) -> _Network:
    """Moves a network to the device, with its kernels in the faster channels-last layout except on MPS."""
    network.to(device)
    register_padding_workaround(network)
    if device.type == "mps":
        return network
    for parameter in network.parameters():
        layout = _CHANNELS_LAST_BY_NDIM.get(parameter.ndim)
        if layout is not None:
            parameter.data = parameter.data.contiguous(memory_format=layout)
    return network
