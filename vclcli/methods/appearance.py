"""Learns ReID embeddings of tracked objects from the tracker's own tracks, without labels."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.objects import lay_out_points
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.base import MASK_VALUE
from vclcli.core.precision import disable_autocast
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, StepResult
from vclcli.methods.cross_modal import prepend_batch_norm
from vclcli.methods.networks import InferenceNetworks, NetworkSpec
from vclcli.methods.options import Count, NonNegative, Width
from vclcli.support.settings import Fraction, Settings

COST_WEIGHTS_KEY = "combination"  # This is the name of `ReidNetworks`' buffer in a checkpoint.
_NUM_COST_WEIGHTS = 4


class AppearanceOptions(Settings):
    """The recipe keys of `appearance`."""

    projection_size: Width = Field(default=64, description="The dimension of the ReID embedding.")
    margin: NonNegative = Field(
        default=0.2,
        description="The margin of the triplet loss, in cosine similarity: the positive must be this much "
        "more similar to the anchor than the hardest negative is.",
    )
    confidence_weights: bool = Field(
        default=True,
        description="Weights each triplet by the confidence that its anchor and its positive are the same "
        "object. Otherwise all triplets weigh the same.",
    )
    longest_link: Count = Field(
        default=30, description="The largest distance between an anchor and its positive, in frames."
    )
    colour_share: Fraction = Field(
        default=0,
        description="The part of the similarity of two image crops that comes from their histograms of "
        "colour. The rest comes from the network. With 0, the tracker's weights for appearance are "
        "fitted to the run, as they are for lidar.",
    )


@dataclass(frozen=True)
class ImageCrops:
    """N objects as RGB crops of their 2D boxes, with `pixels` (N, 3, H, W) in [0, 1]."""

    pixels: Tensor

    def encode(self, encoder: ClipEncoder) -> Tensor:
        """Returns the encoder's pooled features (N, width)."""
        return encoder.encode(self.pixels.unsqueeze(2)).pooled


@dataclass(frozen=True)
class PointClouds:
    """N objects as the lidar points in their 3D boxes.

    `points` (N, P, 3) are in metres from the box's centre: along the box, down, and across it.
    """

    points: Tensor

    def encode(self, encoder: ClipEncoder) -> Tensor:
        """Returns the pooled features (N, width) of an encoder whose backbone reads points."""
        return encoder.encode(lay_out_points(self.points)).pooled


@dataclass(frozen=True)
class FrozenFeatures:
    """N objects as the pooled `features` (N, width) that a frozen encoder has already given them."""

    features: Tensor

    def encode(self, encoder: ClipEncoder) -> Tensor:
        """Returns the features. The encoder thus gets no gradient, and stays as it is."""
        return self.features


ReidInput = ImageCrops | PointClouds | FrozenFeatures


@dataclass(frozen=True)
class TrackPairBatch(Batch):
    """B pairs, each of an anchor detection and a positive from the same track. `clips` is empty.

    Attributes:
        objects: The 2 B detections, with anchors and positives alternating.
        frame_ids: Numbers that are equal for anchors of the same frame (B,).
        confidences: The product of the confidences of the links between anchor and positive (B,).
    """

    objects: ReidInput = field(kw_only=True)
    frame_ids: Tensor = field(kw_only=True)
    confidences: Tensor = field(kw_only=True)


class ReidNetworks(InferenceNetworks):
    """The encoder and the head that give ReID embeddings.

    Attributes:
        combination: The weights that combine the embeddings with the tracker's other costs (4,). They are
            fitted after training, and are zero until then.
    """

    combination: Tensor

    def __init__(self, encoder: ClipEncoder, options: AppearanceOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        linear = nn.Linear(encoder.width, options.projection_size, bias=False)
        self.head = prepend_batch_norm(encoder.width, linear)
        self.register_buffer(COST_WEIGHTS_KEY, torch.zeros(_NUM_COST_WEIGHTS))

    def embed_objects(self, objects: ReidInput) -> tuple[Tensor, Tensor]:
        """Returns the objects' unit ReID embeddings (N, projection_size) and pooled features (N, width)."""
        features = objects.encode(self.encoder)
        return normalize(self.head(features).float(), dim=1), features


class Appearance(Method, ReidNetworks):
    """Self-supervised ReID for tracking (Wang, Ancha, Chen and Held 2020).

    Paper: <https://arxiv.org/abs/2008.08173>

    A triplet loss pulls two detections of one track together, and pushes the first away from the most
    similar other object in its frame. The tracks come from motion alone and may be wrong, so each triplet is
    weighted by the confidence of the links between its two detections.

    The paper looks for the hardest negative among ten objects of the frame. Here all of them are candidates.
    """

    Options = AppearanceOptions
    Networks = ReidNetworks
    cli_verb = "track"
    abilities = frozenset({"video", "reid"})
    # Only the head learns on top of existing weights, and it needs no gentler rate than any new layer.
    pretrained_defaults: ClassVar[dict[str, Any]] = {"frames": 1, "learning_rate": 0.002, "batch_size": 64}
    options: AppearanceOptions

    def step(self, batch: Batch) -> StepResult:
        assert isinstance(batch, TrackPairBatch)
        embeddings, features = self.embed_objects(batch.objects)
        anchors, positives = embeddings.unflatten(0, (-1, 2)).unbind(1)
        with disable_autocast(embeddings.device):
            is_same_frame = batch.frame_ids[:, None] == batch.frame_ids
            is_negative = is_same_frame & (batch.samples[:, None] != batch.samples)
            hardest_negatives = (anchors @ anchors.T).masked_fill(~is_negative, MASK_VALUE).amax(dim=1)
            positive_similarities = (anchors * positives).sum(dim=1)
            losses = (hardest_negatives - positive_similarities + self.options.margin).relu()
        # An anchor without a positive has a confidence of 0, and never counts.
        weights = batch.confidences if self.options.confidence_weights else (batch.confidences > 0).float()
        loss = (weights * losses).sum() / weights.sum().clamp(min=1e-6)
        return StepResult(loss, features, embeddings)
