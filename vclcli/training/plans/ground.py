"""Adds to the start of a run what the method `ground` needs beside its encoder."""

from dataclasses import replace
from functools import partial

from vclcli.methods.ground import GroundOptions
from vclcli.support.errors import require
from vclcli.training.plans.base import Initialization
from vclcli.training.pretrained.from_hf import HfProvider
from vclcli.training.pretrained.ground_start import load_ground_start

# With any other value, the encoder's vectors would leave the space that they share with text.
_FIXED_SETTINGS = {"backbone": "hf_image", "view": "rgb", "pooling": "mean", "frames": 1, "whiten": False}


def add_ground_models(start: Initialization) -> Initialization:
    """Returns the start with the sound model and the text encoder, or as it is for any other method."""
    recipe = start.recipe
    if not isinstance(recipe.options, GroundOptions):
        return start
    name = recipe.run.weights or ""
    provider = HfProvider(name) if name and HfProvider.accepts(name) else None
    is_siglip = provider and provider.folder.vision_config.model_type == "siglip_vision_model"
    text_source = provider.find_text_source() if provider and is_siglip else None
    require(
        text_source is not None,
        "The method ground needs a SigLIP with its text encoder, as in --weights "
        "hf:google/siglip2-base-patch16-224. Name a DINOv2 as region_weights.",
    )
    assert text_source
    for key, value in _FIXED_SETTINGS.items():
        require(
            getattr(recipe.run, key) == value,
            f"The method ground uses SigLIP as it is. Set {key} to {str(value).lower()}.",
        )
    return replace(
        start,
        recipe=replace(recipe, run=recipe.run.model_copy(update=text_source.to_settings())),
        load_other_weights=partial(load_ground_start, recipe.options, text_source),
    )
