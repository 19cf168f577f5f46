"""Computes the class probabilities of samples, averaged over their clips and crops."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from vclcli.data.augment.framing import Crop
from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.samples import Sample
from vclcli.inference.description import ModelDescription
from vclcli.inference.sums import SampleSums
from vclcli.methods.classify import ClassifierNetworks, LabelOptions
from vclcli.support.errors import VclError
from vclcli.training.device import translate_oom_errors
from vclcli.training.eval_clips import EVAL_OOM_HINT, EvalClips
from vclcli.training.recipes.schema import Recipe

_CROP_POSITIONS = (0.5, 0.0, 1.0)  # These are the centre and both ends of a frame's longer side.


def build_test_crops(recipe: Recipe) -> list[Crop]:
    """Returns the crops that a classifier averages over.

    With three crops, their mirror images are added if training also flipped clips. Otherwise a mirror image
    may belong to another class.
    """
    assert isinstance(recipe.options, LabelOptions)
    positions = _CROP_POSITIONS[: 1 if recipe.run.test_crop == "whole" else recipe.options.test_crops]
    crops = [Crop(position, flip=False) for position in positions]
    if recipe.augmentation.flip_chance > 0 and len(positions) > 1:
        crops += [Crop(position, flip=True) for position in positions]
    return crops


@torch.inference_mode()
def compute_probabilities(
    networks: ClassifierNetworks,
    description: ModelDescription,
    samples: Sequence[Sample],
    device: torch.device,
) -> FloatArray:
    """Returns the mean softmax over each sample's clips and crops, with shape (N, classes)."""
    settings = description.recipe.run
    eval_clips = EvalClips(settings, networks.views(), device)
    crops = build_test_crops(description.recipe)
    totals = SampleSums(len(samples), len(description.classes))
    batches = eval_clips.iter_batches(samples, settings.test_clips, "Classifying")
    with translate_oom_errors(EVAL_OOM_HINT), closing(batches):
        for sample_indices, raw_clips in batches:
            for crop in crops:
                logits, _ = networks.classify(eval_clips.apply_crop(raw_clips, crop))
                totals.add(sample_indices, logits.softmax(dim=1))
        sums = totals.fetch().astype(np.float64)
    if not np.isfinite(sums).all():
        raise VclError(f"{description.path}: its scores are NaN. Train with a lower learning_rate.")
    means: FloatArray = sums / sums.sum(axis=1, keepdims=True)
    return means
