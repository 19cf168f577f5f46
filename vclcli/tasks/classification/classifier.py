"""A fine-tuned run, ready to name the class of samples."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from vclcli.data.samples import Sample
from vclcli.data.sampling import Reals
from vclcli.methods.classify import Classify, LabelOptions
from vclcli.support.errors import VclError, require
from vclcli.tasks.plain_clips import OUT_OF_MEMORY, Crop, PlainClips
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import explained_out_of_memory
from vclcli.training.recipe import Recipe


def crops_for(recipe: Recipe) -> list[Crop]:
    """Mirror images count only where training took them for the same class."""
    assert isinstance(recipe.options, LabelOptions)
    places = (0.5, 0.0, 1.0)[: recipe.options.test_crops]
    mirrors = (False, True) if recipe.augmentation.flip_chance and len(places) > 1 else (False,)
    return [Crop(place, mirrored) for mirrored in mirrors for place in places]


class Classifier:
    def __init__(self, state: Checkpoint, device: torch.device) -> None:
        require(
            bool(state.classes),
            f"{state.path.parent}: this run knows no classes. Teach it some with `vcl finetune`.",
        )
        method = state.method(2, device)
        assert isinstance(method, Classify)
        self.state, self.method = state, method.eval()
        self._plain = PlainClips(state.recipe.run, method.views(), device)

    @torch.inference_mode()
    def probabilities(self, samples: Sequence[Sample]) -> Reals:
        """(N, classes): the mean softmax of each sample's clips and crops."""
        sums = np.zeros((len(samples), len(self.state.classes)))
        with (
            explained_out_of_memory(OUT_OF_MEMORY),
            closing(self._plain.read(samples, self.state.recipe.run.test_clips, "Classifying")) as batches,
        ):
            for numbers, raws in batches:
                for crop in crops_for(self.state.recipe):
                    logits = self.method.classify(self._plain.cropped(raws, crop))[0]
                    np.add.at(sums, numbers, logits.softmax(dim=1).cpu().numpy())
        if not np.isfinite(sums).all():
            raise VclError(
                f"{self.state.path}: its scores are not numbers. Train with a lower learning_rate."
            )
        means: Reals = sums / sums.sum(axis=1, keepdims=True)
        return means
