"""Prototypical Contrastive Learning (PCL)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.clustering import KMeansEnsemble
from vclcli.core.encoders.memory_bank import MemoryBank
from vclcli.core.precision import disable_autocast
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import (
    ClipOptions,
    ClusterOptions,
    ContrastOptions,
    MomentumOptions,
    compute_max_clusters,
)
from vclcli.methods.schemes import MomentumScheme, OnlineNetworks


class PclOptions(ClusterOptions, MomentumOptions, ContrastOptions, ClipOptions):
    """The recipe keys of the method `pcl`."""

    def loss_keys(self) -> set[str]:
        # The prototype loss reads the temperature, whichever loss the recipe names.
        return super().loss_keys() | {"temperature"}


class Pcl(Method):
    """Prototypical Contrastive Learning (Li et al. 2021) adds a loss on k-means centroids to MoCo.

    After a warm-up, each query must also pick its own centroid, or prototype, in each of several clusterings.
    The first clustering has `clusters` clusters, and each further one has half as many as the one before.
    The run logs the terms as `instance_loss` and `prototype_loss`.

    Paper: <https://arxiv.org/abs/2005.04966>

    Departures: k-means runs on each sample's latest key, which saves a pass over the data in every epoch. All
    other centroids are negatives, where the paper samples some of them. The departures of `moco` apply too.
    """

    Options = PclOptions
    options: PclOptions

    def __init__(self, encoder: ClipEncoder, options: PclOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        num_clusters = run.fitted("clusters", options.clusters, compute_max_clusters(run))
        cluster_counts = [max(2, num_clusters // 2**level) for level in range(options.clusterings)]
        self.sampler = options.build_sampler(2)
        self.head = options.build_head(encoder.width)
        self.scheme = MomentumScheme(OnlineNetworks(encoder, self.head, nn.Identity()), options, run)
        self.latest_keys = MemoryBank(run.samples, options.projection_size, momentum=0.0)
        self.clusterings = KMeansEnsemble(run.samples, options.projection_size, cluster_counts)
        self.loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        pairing, pooled, queries = self.scheme(batch)
        instance_loss = self.loss(pairing)
        keys = pairing.candidates[: len(queries)]  # The queue follows the batch's keys.
        self.latest_keys.update(keys, batch.samples)
        metrics = {"instance_loss": instance_loss.detach()}
        if not self.run.can_cluster(self.options.cluster_after):
            return StepResult(instance_loss, pooled, queries, metrics)
        prototype_loss = self._compute_prototype_loss(queries, batch.samples)
        metrics["prototype_loss"] = prototype_loss.detach()
        return StepResult(instance_loss + prototype_loss, pooled, queries, metrics)

    def _compute_prototype_loss(self, queries: Tensor, samples: Tensor) -> Tensor:
        """Returns the ProtoNCE term for queries (B, D), averaged over the clusterings."""
        losses = []
        for clustering in self.clusterings.get_or_fit(self.latest_keys.rows, self.run.is_epoch_start):
            # Half precision is too coarse for similarities that a small temperature magnifies.
            with disable_autocast(queries.device):
                temperatures = self.options.temperature * clustering.looseness
                logits = normalize(queries) @ clustering.centroids.T / temperatures
                losses.append(cross_entropy(logits, clustering.members[samples]))
        return torch.stack(losses).mean()
