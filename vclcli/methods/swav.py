"""SwAV (Caron et al. 2020)."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.momentum import Queue
from vclcli.core.projections.sinkhorn import sinkhorn
from vclcli.data.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, Count, HeadOptions, most_clusters
from vclcli.support.settings import Share


class SwavOptions(HeadOptions, ClipOptions):
    clips: int = Field(2, ge=2, le=64)
    prototypes: Count = 3000
    temperature: float = Field(0.1, gt=0)
    epsilon: float = Field(0.05, gt=0)
    queue: int = Field(3840, ge=0, le=10**7)
    queue_after: Share = 0.075


def swapped_prediction(scores: Tensor, codes: Tensor, temperature: float) -> Tensor:
    """Each clip's scores predict the codes of its sample's other clips. Both are (B, V, K)."""
    others = (codes.sum(dim=1, keepdim=True) - codes) / (codes.shape[1] - 1)
    return cross_entropy(scores.flatten(0, 1) / temperature, others.flatten(0, 1))


class Swav(Method):
    """Clips predict each other's balanced codes over learned prototypes, which are frozen for one epoch.

    Departures: no small extra crops; all of a sample's clips share one queue.
    """

    Options = SwavOptions
    options: SwavOptions

    def __init__(self, encoder: ClipEncoder, options: SwavOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        count, size = (
            run.fitted("prototypes", options.prototypes, most_clusters(run)),
            options.projection_size,
        )
        self.sampler = options.build_sampler(options.clips)
        self.head = options.build_head(encoder.width)
        self.prototypes = nn.Parameter(normalize(torch.randn(count, size)))
        self.queue = Queue(run.fitted("queue", options.queue, run.samples - run.batch_size), size)

    def step(self, batch: Batch) -> StepResult:
        self.prototypes.data = normalize(self.prototypes.data)
        prototypes = self.prototypes if self.run.step >= self.run.epoch_steps else self.prototypes.detach()
        encoded = self.encoder.encode(batch.flat_clips)
        projected = normalize(self.head(encoded.features).float())
        with torch.autocast(projected.device.type, enabled=False):
            scores = (projected @ prototypes.T).unflatten(0, batch.shape)
            queued = self.run.progress >= self.options.queue_after and self.queue.full_by(
                self.run.step, len(scores)
            )
            earlier = self.queue.vectors[: None if queued else 0] @ prototypes.detach().T
            codes = [
                sinkhorn(torch.cat([each, earlier]), self.options.epsilon)[: len(each)]
                for each in scores.unbind(1)
            ]
            loss = swapped_prediction(scores, torch.stack(codes, dim=1), self.options.temperature)
        self.queue.push(projected[:: self.options.clips], batch.samples)
        return StepResult(loss, encoded.pooled, projected)
