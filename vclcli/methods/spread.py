"""Classification from a few labels and many unlabelled videos."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.neighbours import top_neighbours
from vclcli.methods.base import Run, Survey
from vclcli.methods.classify import Classify, LabelOptions

_ROUNDS = 50


class SpreadOptions(LabelOptions):
    neighbours: int = Field(11, ge=1, le=1000)
    reach: float = Field(0.8, gt=0, le=0.95)


def spread_labels(vectors: Tensor, labels: Tensor, classes: int, neighbours: int, reach: float) -> Tensor:
    """Each sample's belief in each class (N, classes), from unit `vectors` (N, D) and `labels` (N,) or -1.

    Classes get the shares that they have among the labels. A sample that no label reaches gets zeros.
    """
    from scipy.sparse import coo_array, diags_array

    points, known = vectors.nan_to_num(0, 0, 0), labels.cpu().numpy()
    cosines, found = (each.cpu().numpy() for each in top_neighbours(points, points, neighbours + 1))
    own = np.indices(found.shape)[0]
    weights = cosines.clip(0) ** 2 * (found != own)
    graph = coo_array((weights.ravel(), (own.ravel(), found.ravel())), shape=(len(own), len(own))).tocsr()
    graph = graph + graph.T
    scale = diags_array(graph.sum(axis=1).clip(1e-12) ** -0.5)
    graph = scale @ graph @ scale
    beliefs = given = (known[:, None] == np.arange(classes)).astype(np.float32)
    for _ in range(_ROUNDS):
        beliefs = given + reach * (graph @ beliefs)
    beliefs *= given.sum(axis=0) / beliefs.sum(axis=0)
    beliefs[known >= 0] = given[known >= 0]
    return normalize(torch.from_numpy(beliefs).float(), p=1, eps=1e-30)


class Spread(Classify):
    """Labels spread over the starting encoder's nearest neighbours (Zhou et al. 2004), once. The classifier
    then learns the beliefs of all training samples.
    """

    Options = SpreadOptions
    studied_clips = 8
    options: SpreadOptions
    beliefs: Tensor  # (samples, classes)

    def __init__(self, encoder: ClipEncoder, options: SpreadOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        count = len(run.stored["beliefs"]) if "beliefs" in run.stored else run.samples
        self.register_buffer("beliefs", torch.zeros(count, run.classes))

    def study(self, survey: Survey) -> None:
        run = self.run
        vectors = normalize(survey(lambda clips: normalize(self.encoder(clips)), np.arange(run.samples)))
        neighbours = run.fitted("neighbours", self.options.neighbours, max(1, run.samples // run.classes - 1))
        self.beliefs.copy_(spread_labels(vectors, self.labels, run.classes, neighbours, self.options.reach))

    def class_loss(self, logits: Tensor, samples: Tensor) -> Tensor:
        beliefs, weights = self.beliefs[samples], self.class_weights / self.class_weights.mean()
        return cross_entropy(logits, beliefs, weights, label_smoothing=self.options.label_smoothing)
