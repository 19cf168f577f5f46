"""Groups of recipe keys that several methods share, and the parts that those keys build."""

import math
from dataclasses import fields
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator
from torch import nn

from vclcli.core.encoders.memory_bank import MemoryBank
from vclcli.core.encoders.momentum import FeatureQueue
from vclcli.core.losses.base import Loss, LossConfig
from vclcli.core.losses.margin import MINERS, MarginLoss
from vclcli.core.losses.similarity import SIMILARITIES, MetricSimilarity
from vclcli.core.losses.tiled import TiledLoss
from vclcli.core.projections import PROJECTIONS
from vclcli.core.views import VIEWS
from vclcli.data.loading.samplers import SAMPLERS, Sampler
from vclcli.methods.base import Run
from vclcli.methods.parts import INSTALLED_LOSSES
from vclcli.support.settings import Fraction, Settings, one_of

Width = Annotated[int, Field(ge=1, le=16384)]
NonNegative = Annotated[float, Field(ge=0, le=1e6)]
Count = Annotated[int, Field(ge=1, le=10**7)]

# Smaller clusters would be little more than single instances.
_MIN_SAMPLES_PER_CLUSTER = 4


class HeadOptions(Settings):
    """The recipe keys of the projection head, which maps features to the embeddings that a loss compares."""

    projection: Annotated[str, one_of(PROJECTIONS)] = Field(
        "mlp",
        description="The kind of projection head: one `linear` layer, an `mlp` with batch norm, a "
        "`plain_mlp` without it, or `gumbel`, which is a Gumbel-softmax product quantiser.",
    )
    projection_layers: int = Field(
        1, ge=0, le=8, description="The number of hidden layers in the projection head."
    )
    projection_width: Width = Field(512, description="The hidden dimension of the projection head.")
    projection_size: Width = Field(
        128,
        description="The output dimension of the projection head, which is that of the embeddings that the "
        "loss compares.",
    )

    def unused_keys(self) -> dict[str, str]:
        """Lists the keys that have no effect, given the values of the others.

        Returns:
            The reason for each such key. `--set` refuses these keys.
        """
        unused = super().unused_keys()
        if self.projection == "linear":
            unused["projection_layers"] = "projection is linear"
            unused["projection_width"] = "projection is linear"
        elif self.projection_layers == 0:
            unused["projection_width"] = "projection_layers is 0"
        return unused

    def build_head(self, inputs: int) -> nn.Module:
        """Builds a new projection head.

        Args:
            inputs: The dimension of the features that the head reads, most often `encoder.width`.

        Returns:
            A module that maps features of shape (N, inputs) to embeddings of shape (N, projection_size).
        """
        build = PROJECTIONS[self.projection]
        return build(inputs, self.projection_size, self.projection_width, self.projection_layers)


class ContrastOptions(HeadOptions):
    """The recipe keys of a projection head, a similarity and a loss.

    A method whose `Options` inherit from this class lets a recipe choose any head and loss.
    """

    similarity: Annotated[str, one_of(SIMILARITIES)] = Field(
        "cosine",
        description="How the loss scores two embeddings. `dot` and `bilinear` give no distance, so a loss "
        "with a margin cannot use them.",
    )
    loss: Annotated[str, one_of(INSTALLED_LOSSES)] = Field(
        "nt_xent", description="The loss that is computed from the positive and negative pairs."
    )
    temperature: float = Field(
        LossConfig.temperature,
        gt=0,
        description="The temperature by which similarities are divided to give logits. A lower one gives "
        "hard negatives more weight.",
    )
    margin: NonNegative = Field(
        LossConfig.margin,
        description="The hinge's margin: a distance for the losses `pair` and `lifted`, and a squared "
        "distance for `triplet`.",
    )
    mining: Annotated[str, one_of(MINERS)] = Field(
        LossConfig.mining,
        description="How the `triplet` loss mines its negative: at `random`, the nearest one that lies "
        "beyond the positive (`semi_hard`), or the nearest of all (`hard`).",
    )
    class_prior: float = Field(
        LossConfig.class_prior,
        ge=0,
        lt=1,
        description="The fraction of negatives that the losses `debiased` and `hard_negative` assume to be "
        "false negatives (tau+ in their papers).",
    )
    hardness: NonNegative = Field(
        LossConfig.hardness,
        description="How strongly the `hard_negative` loss favours negatives near the anchor (beta in its "
        "paper). At 0, all negatives count equally.",
    )
    invariance_weight: NonNegative = Field(
        LossConfig.invariance_weight,
        description="The weight of the `vicreg` loss's invariance term, the mean squared error of positive "
        "pairs.",
    )
    variance_weight: NonNegative = Field(
        LossConfig.variance_weight,
        description="The weight of the `vicreg` loss's variance term, which keeps the standard deviation of "
        "each dimension at 1 or more.",
    )
    covariance_weight: NonNegative = Field(
        LossConfig.covariance_weight,
        description="The weight of the `vicreg` loss's covariance term, which decorrelates the dimensions.",
    )
    sigreg_weight: NonNegative = Field(
        LossConfig.sigreg_weight,
        description="The weight of the `sigreg` loss's test that the embeddings are normally distributed "
        "(lambda in its paper). The test grows with the batch, so a small batch needs more.",
    )
    sigreg_directions: Width = Field(
        LossConfig.sigreg_directions,
        description="The number of random directions along which that test is made in each step.",
    )
    loss_tile: int = Field(
        LossConfig.loss_tile,
        ge=0,
        le=10**7,
        description="The side, in embeddings, of the tiles in which `nt_xent` and `info_nce` compute their "
        "similarity matrix, to save memory in large batches. At 0, the matrix is computed whole.",
    )

    @field_validator("loss")
    @classmethod
    def _check_similarity_gives_distances(cls, loss: str, info: ValidationInfo) -> str:
        similarity = info.data.get("similarity", "cosine")
        needs_distances = issubclass(INSTALLED_LOSSES[loss], MarginLoss)
        if needs_distances and not issubclass(SIMILARITIES[similarity], MetricSimilarity):
            raise ValueError(
                f"it needs distances, and {similarity} gives none. Set similarity to cosine, l1 or l2"
            )
        return loss

    @field_validator("loss_tile")
    @classmethod
    def _check_loss_can_be_tiled(cls, loss_tile: int, info: ValidationInfo) -> int:
        loss = info.data.get("loss", "nt_xent")
        if loss_tile > 0 and not issubclass(INSTALLED_LOSSES[loss], TiledLoss):
            raise ValueError("only the losses nt_xent and info_nce are tiled. Set it to 0")
        return loss_tile

    def loss_keys(self) -> set[str]:
        """Lists the keys of the similarity and the loss that the method reads.

        Override this if a method reads such a key, for example `temperature`, whatever the loss.

        Returns:
            The names of the keys. By default they are those that the chosen loss reads.
        """
        return set(INSTALLED_LOSSES[self.loss].recipe_keys)

    def unused_keys(self) -> dict[str, str]:
        """Lists the keys that have no effect, given the values of the others.

        Returns:
            The reason for each such key, such as `loss is byol`. `--set` refuses these keys.
        """
        all_loss_keys = {"similarity"} | {field.name for field in fields(LossConfig)}
        # A loss that cannot be tiled accepts only a loss_tile of 0, and that value is true of it.
        ignored = all_loss_keys - self.loss_keys() - {"loss_tile"}
        return super().unused_keys() | dict.fromkeys(ignored, f"loss is {self.loss}")

    def build_loss(self, **changes: Any) -> Loss:
        """Builds a new loss. Some losses hold state, so build one for each term of an objective.

        Args:
            **changes: Values that replace the recipe's in this loss alone, such as `margin=0.1`.

        Returns:
            A module that maps a `Pairing` of embeddings to a scalar.
        """
        values = {field.name: getattr(self, field.name) for field in fields(LossConfig)}
        values.update(changes)
        similarity = SIMILARITIES[self.similarity](self.projection_size)
        return self.configure(INSTALLED_LOSSES[self.loss](similarity, LossConfig(**values)))


class ClipOptions(Settings):
    """The recipe key `sampler`, for a method that works with any choice of clips."""

    sampler: Annotated[str, one_of(SAMPLERS)] = Field(
        "anywhere",
        description="How a sample's clips are chosen in time: independently (`anywhere`), as one clip "
        "(`same`), with short gaps the likeliest (`gap`), within three clips' lengths, beside other moments "
        "of the same recording (`near`), one after another (`consecutive`), at normal and double `speed`, at "
        "the ends of a tracked patch (`patches`), or from synchronised `cameras`.",
    )

    def build_sampler(self, clips: int) -> Sampler:
        """Builds the sampler that the recipe names.

        Args:
            clips: The number of clips that a batch holds of each sample.

        Returns:
            The sampler, to be stored as the method's `sampler`.
        """
        return self.configure(SAMPLERS[self.sampler](clips))


class BankOptions(HeadOptions):
    """The recipe keys of a memory bank, which stores one embedding for each training sample."""

    negatives: Count = Field(
        4096,
        description="The number of memory-bank rows that a step draws as negatives. It is limited to the "
        "number of training samples.",
    )
    bank_momentum: Fraction = Field(
        0.5,
        description="The EMA momentum of the memory bank: the fraction of a row that an update keeps.",
    )

    def build_bank(self, run: Run) -> MemoryBank:
        """Builds a memory bank.

        Args:
            run: The training context.

        Returns:
            A bank with a row of `projection_size` for each of the run's training samples.
        """
        negatives = run.fitted("negatives", self.negatives, run.samples)
        return MemoryBank(run.samples, self.projection_size, self.bank_momentum, negatives)


class EmaOptions(Settings):
    """The recipe keys of a momentum encoder."""

    momentum: Fraction = Field(
        0.99,
        description="The EMA momentum of the key encoder: the fraction of its weights that a step keeps.",
    )
    final_momentum: Fraction | None = Field(
        None,
        description="The momentum at the end of the run, reached on a cosine schedule. Without it, the "
        "momentum is constant.",
    )

    def compute_momentum(self, progress: float) -> float:
        """Follows the momentum's schedule.

        Args:
            progress: The fraction of the run that is done, which is `run.progress`.

        Returns:
            The EMA momentum for this step.
        """
        final = self.momentum if self.final_momentum is None else self.final_momentum
        return final - (final - self.momentum) * (1 + math.cos(math.pi * progress)) / 2


class MomentumOptions(EmaOptions, HeadOptions):
    """The recipe keys of a momentum encoder and its queue of negatives."""

    queue: int = Field(
        65_536,
        ge=0,
        le=10**7,
        description="The number of earlier keys that are queued as negatives. It is limited to the number "
        "of training samples. At 0, the negatives come from the batch.",
    )

    def build_queue(self, run: Run) -> FeatureQueue:
        """Builds a queue.

        Args:
            run: The training context.

        Returns:
            A queue of vectors of `projection_size`, no longer than the training set.
        """
        return FeatureQueue(run.fitted("queue", self.queue, run.samples), self.projection_size)


class ClusterOptions(Settings):
    """The recipe keys of the k-means clusterings of the training samples' embeddings."""

    clusters: Count = Field(
        30_000,
        description="The number of k-means clusters. It is limited to a quarter of the number of training "
        "samples.",
    )
    clusterings: int = Field(
        3, ge=1, le=100, description="The number of separate k-means clusterings that the loss uses."
    )
    cluster_after: Fraction = Field(
        0.1,
        description="The fraction of the run after which clustering starts. It also waits for the end of "
        "the first epoch.",
    )


class CoTrainingOptions(Settings):
    """The recipe keys of two encoders, on different input representations, that teach each other in turn."""

    second_view: Annotated[str, one_of(VIEWS)] = Field(
        "flow", description="The input representation of the second encoder, which is used only in training."
    )
    turns: int = Field(
        3,
        ge=1,
        le=1000,
        description="The number of co-training rounds. In each, one encoder learns while the other is "
        "frozen.",
    )
    restart_schedule: bool = Field(
        False,
        description="Whether the learning rate's schedule starts again with each round. Otherwise one "
        "schedule spans the whole run.",
    )

    def compute_schedule_position(self, progress: float, after: float) -> float:
        """Returns the fraction of the schedule that is done, given the fraction of the run that is.

        Args:
            progress: The fraction of the run that is done, from 0 to 1.
            after: The fraction of the run at which co-training starts.
        """
        if not self.restart_schedule:
            return progress
        if progress < after:
            return progress / after
        rounds = self.turns * (progress - after) / (1 - after)
        return rounds - min(int(rounds), self.turns - 1)

    def is_second_view_turn(self, progress: float, after: float) -> bool:
        """Returns whether the second encoder is the one that learns at this point of the run.

        The rounds are counted from the end, so that the last one trains the encoder that the run delivers.

        Args:
            progress: The fraction of the run that is done, from `after` to 1.
            after: The fraction of the run at which co-training starts.
        """
        rounds_left = min(int(self.turns * (1 - progress) / (1 - after)), self.turns - 1)
        return rounds_left % 2 == 1


def compute_max_clusters(run: Run) -> int:
    """Returns the largest number of clusters or prototypes that suits the training set."""
    return max(2, run.samples // _MIN_SAMPLES_PER_CLUSTER)
