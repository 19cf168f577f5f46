"""Swapping Assignments between Views (SwAV)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.projections.prototypes import Prototypes
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, Count, HeadOptions, compute_max_clusters
from vclcli.support.settings import Fraction, Settings


class SwavOptions(HeadOptions, ClipOptions):
    """The recipe keys of the method `swav`."""

    clips: int = Field(2, ge=2, le=64, description="The number of clips that a batch holds of each sample.")
    prototypes: Count = Field(
        3000,
        description="The number of learned prototypes. It is limited to a quarter of the number of training "
        "samples.",
    )
    temperature: float = Field(
        0.1, gt=0, description="The temperature of the softmax that predicts a clip's cluster assignment."
    )
    epsilon: float = Field(
        0.05,
        gt=0,
        description="The entropy regularisation of the Sinkhorn-Knopp algorithm. A lower value gives sharper "
        "cluster assignments.",
    )
    queue: int = Field(
        3840,
        ge=0,
        le=10**7,
        description="The number of earlier embeddings that help to balance the cluster assignments of a "
        "small batch. It is limited to the number of training samples outside a batch. At 0, there is no "
        "queue.",
    )
    queue_after: Fraction = Field(
        0.075,
        description="The fraction of the run after which the queue is used. It also waits until the queue is "
        "full.",
    )
    frozen_epochs: int = Field(
        1,
        ge=0,
        le=10**6,
        description="The number of epochs at the start in which the prototypes do not learn.",
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        if self.queue == 0:
            unused["queue_after"] = "queue is 0"
        return unused


class Swav(Method):
    """SwAV (Caron et al. 2020) has each clip predict the cluster assignment of its video's other clips.

    The clusters are learned prototypes, which stay frozen at first. The Sinkhorn-Knopp algorithm
    spreads the assignments evenly over them, which prevents collapse. Clips are never compared directly.

    Paper: <https://arxiv.org/abs/2006.09882>

    Departures: There is no multi-crop augmentation. All clips of a sample share one queue. With `--paper`, it
    takes the video settings of Feichtenhofer et al. 2021, and `swav-image` has those for ImageNet.
    """

    Options: ClassVar[type[Settings]] = SwavOptions
    options: SwavOptions

    def __init__(self, encoder: ClipEncoder, options: SwavOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(options.clips)
        self.head = options.build_head(encoder.width)
        self.prototypes = self.build_prototypes()

    def step(self, batch: Batch) -> StepResult:
        pooled, embeddings = self.project(self.encoder, self.head, batch)
        loss = self.compute_swav_loss(self.prototypes, embeddings, batch)
        return StepResult(loss, pooled, embeddings.flatten(0, 1))

    def build_prototypes(self) -> Prototypes:
        """Builds new prototypes and their queue, with sizes that suit the training set."""
        options = self.options
        num_prototypes = self.run.fitted("prototypes", options.prototypes, compute_max_clusters(self.run))
        queue_length = self.run.fitted("queue", options.queue, self.run.samples - self.run.batch_size)
        return Prototypes(
            num_prototypes, options.projection_size, queue_length, options.temperature, options.epsilon
        )

    def project(self, encoder: ClipEncoder, head: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the clips' pooled features (B x V, width) and L2-normalised embeddings (B, V, D)."""
        encoded = encoder.encode(batch.flat_clips)
        embeddings = normalize(head(encoded.features).float())
        return encoded.pooled, torch.unflatten(embeddings, 0, batch.shape)

    def compute_swav_loss(self, prototypes: Prototypes, embeddings: Tensor, batch: Batch) -> Tensor:
        """Returns the swapped prediction loss of unit embeddings (B, V, D), and updates the queue."""
        run = self.run
        queue_is_full = prototypes.queue.is_full_at(run.step, len(embeddings))
        use_queue = queue_is_full and run.progress >= self.options.queue_after
        is_frozen = run.step < self.options.frozen_epochs * run.steps_per_epoch
        loss: Tensor = prototypes(embeddings, batch.samples, frozen=is_frozen, use_queue=use_queue)
        return loss
