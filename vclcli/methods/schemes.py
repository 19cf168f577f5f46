"""The sources of a clip's positives and negatives, which a recipe chooses with the key `encoder`."""

from typing import ClassVar, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.clustering import KMeansEnsemble
from vclcli.core.encoders.momentum import MomentumEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Run
from vclcli.methods.options import (
    BankOptions,
    ClusterOptions,
    Count,
    HeadOptions,
    MomentumOptions,
    compute_max_clusters,
)


class SchemeOptions(ClusterOptions, MomentumOptions, BankOptions):
    """The recipe keys of all schemes together."""

    symmetric: bool = Field(
        False,
        description="Whether every clip is both a query and a key of the momentum encoder. Otherwise a "
        "sample's first clip is the query, and its other clips are keys.",
    )
    neighbours: Count = Field(
        4096,
        description="The number of nearest memory-bank rows that a clip is compared with (Local "
        "Aggregation's background neighbours). It is limited to half the number of training samples.",
    )


class OnlineNetworks(NamedTuple):
    """The networks that are trained by backpropagation."""

    encoder: ClipEncoder
    head: nn.Module
    predictor: nn.Module

    @property
    def ema_source(self) -> nn.Module:
        """The part that a momentum encoder copies, which leaves out the predictor."""
        return nn.Sequential(self.encoder, self.head)


class SchemeOutput(NamedTuple):
    """What a scheme makes of a batch.

    Attributes:
        pairing: The anchors with their positives and negatives, for the loss.
        pooled: The anchors' pooled features, with shape (N, width).
        projected: The anchors' embeddings before the predictor, with shape (N, D).
    """

    pairing: Pairing
    pooled: Tensor
    projected: Tensor


class Scheme(nn.Module):
    """The base class of schemes. Calling one with a batch returns a `SchemeOutput`.

    Attributes:
        min_clips: The number of clips of each sample that the scheme needs.
        recipe_keys: The keys of `SchemeOptions` that the scheme reads.
    """

    min_clips = 2
    recipe_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, online: OnlineNetworks, options: HeadOptions, run: Run) -> None:
        super().__init__()
        self.online = online
        self.run = run

    def project(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Runs the online networks in one pass, so that all clips share their batch-norm statistics.

        Args:
            clips: Clips of shape (N, 3, T, H, W).

        Returns:
            The pooled features (N, width), the head's output (N, D) and the predictor's output (N, D).
        """
        encoded = self.online.encoder.encode(clips)
        projected = self.online.head(encoded.features)
        return encoded.pooled, projected.float(), self.online.predictor(projected).float()


class EndToEndScheme(Scheme):
    """Encodes every clip with one network. The negatives are the batch's clips of other samples."""

    def forward(self, batch: Batch) -> SchemeOutput:
        pooled, projected, predicted = self.project(batch.flat_clips)
        return SchemeOutput(Pairing.within(predicted, batch.flat_samples, projected), pooled, projected)


class MemoryBankScheme(Scheme):
    """Takes the positive from the sample's row in a memory bank, and the negatives from random other rows."""

    min_clips = 1
    recipe_keys: ClassVar[tuple[str, ...]] = ("negatives", "bank_momentum")

    def __init__(self, online: OnlineNetworks, options: BankOptions, run: Run) -> None:
        super().__init__(online, options, run)
        self.bank = options.build_bank(run)

    def forward(self, batch: Batch) -> SchemeOutput:
        pooled, projected, predicted = self.project(batch.flat_clips)
        pairing = self.build_pairing(predicted, batch.flat_samples)
        self.bank.update(projected, batch.samples)
        return SchemeOutput(pairing, pooled, projected)

    def build_pairing(self, anchors: Tensor, samples: Tensor) -> Pairing:
        """Pairs anchors (N, D), whose sample indices are `samples` (N,), with rows of the bank."""
        return self.bank.build_pairing(anchors, samples)


class LocalAggregationScheme(MemoryBankScheme):
    """Compares a clip with its nearest bank rows. Those that share a cluster with it are the positives.

    Until `cluster_after`, it behaves as the plain memory bank.
    """

    recipe_keys: ClassVar[tuple[str, ...]] = (
        *MemoryBankScheme.recipe_keys,
        *ClusterOptions.model_fields,
        "neighbours",
    )

    def __init__(self, online: OnlineNetworks, options: SchemeOptions, run: Run) -> None:
        super().__init__(online, options, run)
        self.options = options
        num_clusters = run.fitted("clusters", options.clusters, compute_max_clusters(run))
        self.num_neighbours = run.fitted("neighbours", options.neighbours, max(2, run.samples // 2))
        cluster_counts = [num_clusters] * options.clusterings
        self.clusterings = KMeansEnsemble(run.samples, options.projection_size, cluster_counts)

    def build_pairing(self, anchors: Tensor, samples: Tensor) -> Pairing:
        if not self.run.can_cluster(self.options.cluster_after):
            return super().build_pairing(anchors, samples)
        anchors = normalize(anchors)
        # The bank is updated in place before the backward pass, which needs the rows as they are here.
        rows = self.bank.rows.clone()

        clusterings = self.clusterings.get_or_fit(rows, self.run.is_epoch_start)
        assignments = torch.stack([clustering.members for clustering in clusterings])
        shares_a_cluster = (assignments[:, samples, None] == assignments[:, None]).any(dim=0)

        nearest = (anchors.detach() @ rows.T).topk(self.num_neighbours).indices
        is_neighbour = torch.zeros_like(shares_a_cluster)
        is_neighbour.scatter_(1, nearest, True)
        is_neighbour.scatter_(1, samples[:, None], True)
        return Pairing.marked(
            anchors, rows, is_neighbour & shares_a_cluster, is_neighbour & ~shares_a_cluster
        )


class MomentumScheme(Scheme):
    """Takes keys from an EMA copy of the online networks, and negatives from a queue of earlier keys.

    Without a queue, the negatives are the batch's keys of other samples. A sample's first clip is the query
    and its other clips are keys, unless the recipe is `symmetric`, which makes every clip both.
    """

    recipe_keys: ClassVar[tuple[str, ...]] = ("momentum", "final_momentum", "queue", "symmetric")

    def __init__(self, online: OnlineNetworks, options: MomentumOptions, run: Run) -> None:
        super().__init__(online, options, run)
        self.options = options
        self.symmetric = isinstance(options, SchemeOptions) and options.symmetric
        self.follower = MomentumEncoder(online.ema_source, uses_running_stats=options.queue > 0)
        self.queue = options.build_queue(run)

    def encode_keys(self, clips: Tensor, *, update_ema: bool = True) -> Tensor:
        """Runs the momentum encoder, without gradients.

        Args:
            clips: Clips of shape (N, 3, T, H, W).
            update_ema: Whether to move the momentum encoder towards the online networks first.

        Returns:
            L2-normalised keys of shape (N, D).
        """
        if update_ema:
            self.follower.ema_update(self.online.ema_source, self.options.compute_momentum(self.run.progress))
        if self.run.step == 0:
            self.follower.init_running_stats(clips)
        keys: Tensor = self.follower(clips)
        return keys

    def forward(self, batch: Batch) -> SchemeOutput:
        if self.symmetric:
            query_samples = batch.flat_samples
            pooled, projected, predicted = self.project(batch.flat_clips)
            keys = self.encode_keys(batch.flat_clips)
            in_batch = Pairing.within(normalize(predicted), query_samples, keys)
        else:
            query_samples = batch.samples
            key_samples = batch.samples.repeat_interleave(batch.clips.shape[1] - 1)
            pooled, projected, predicted = self.project(batch.clips[:, 0])
            keys = self.encode_keys(batch.clips[:, 1:].flatten(0, 1))
            in_batch = Pairing.across(normalize(predicted), query_samples, keys, key_samples)
        pairing = self.add_queue_negatives(in_batch, query_samples)
        keys_per_sample = len(keys) // len(batch.samples)
        self.queue.enqueue(keys[::keys_per_sample], batch.samples)
        return SchemeOutput(pairing, pooled, projected)

    def add_queue_negatives(self, in_batch: Pairing, samples: Tensor) -> Pairing:
        """Replaces a pairing's negatives with the queue's keys, if there is a queue.

        Args:
            in_batch: The queries, paired with the keys of this batch.
            samples: Each query's sample index, with shape (N,). Queued keys of that sample are ignored.
        """
        if len(self.queue.samples) == 0:
            return in_batch
        return in_batch.with_negatives(self.queue.vectors, samples, self.queue.samples)


SCHEMES: dict[str, type[Scheme]] = {
    "end_to_end": EndToEndScheme,
    "bank": MemoryBankScheme,
    "momentum": MomentumScheme,
    "cluster": LocalAggregationScheme,
}
