"""Gathers the pretrained models, beside the encoder, that a run of the method `ground` starts from."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from vclcli.methods.ground import GroundOptions, encode_configs
from vclcli.support.errors import require
from vclcli.support.reporting import quiet
from vclcli.training.pretrained.clap_folder import ClapFolder
from vclcli.training.pretrained.from_hf import HfProvider
from vclcli.training.pretrained.frozen import FrozenEncoder, load_frozen_encoder
from vclcli.training.pretrained.sound_sources import embed_names, read_sound_sources
from vclcli.training.pretrained.text_source import TextSource


def load_ground_start(options: GroundOptions, text_source: TextSource) -> dict[str, Tensor]:
    """Returns the weights of `GroundNetworks` that are neither the encoder's nor learned.

    Args:
        options: The method's recipe keys.
        text_source: The text encoder that goes with the run's encoder.
    """
    sources = read_sound_sources(options.sound_sources)
    clap = ClapFolder(options.sound_weights)
    weights = {f"sound.{key}": tensor for key, tensor in clap.load_encoder_weights().items()}
    region_config = None
    if options.region_weights:
        regions = _load_region_model(options.region_weights)
        weights |= regions.encoder.state_dict(prefix="regions.")
        region_config = regions.recipe.run.hf_config

    descriptions = [description for sounds in sources.values() for description in sounds]
    owners = [index for index, sounds in enumerate(sources.values()) for _ in sounds]
    require(bool(owners), f"{options.sound_sources}: it leaves every thing silent. Describe some sounds.")
    return weights | {
        "configs": encode_configs(clap.describe_encoder(), region_config),
        "names": embed_names(text_source, list(sources)),
        "namer.descriptions": clap.embed_descriptions(descriptions),
        "namer.owners": one_hot(torch.tensor(owners), len(sources)).float(),
    }


def _load_region_model(name: str) -> FrozenEncoder:
    require(
        HfProvider.accepts(name) and HfProvider(name).folder.vision_config.model_type.startswith("dinov2"),
        f"{name}: it is no DINOv2. As region_weights, name one such as hf:facebook/dinov2-small, or null.",
    )
    with quiet():  # The settings that would suit it as an encoder are not used.
        return load_frozen_encoder(name, {"whiten": False})
