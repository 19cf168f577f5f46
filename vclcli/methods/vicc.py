"""Video Cross-Stream Prototypical Contrasting (ViCC)."""

import torch
from pydantic import Field

from vclcli.core.batch_norm import preserve_running_stats
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import View
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Run, StepResult
from vclcli.methods.options import CoTrainingOptions
from vclcli.methods.swav import Swav, SwavOptions


class ViccOptions(CoTrainingOptions, SwavOptions):
    """The recipe keys of the method `vicc`."""

    cross_after: float = Field(
        0.6, ge=0, lt=1, description="The fraction of the run after which cross-stream training starts."
    )


class Vicc(Swav):
    """ViCC (Toering et al. 2022) co-trains two SwAV models, one on frames and one on optical flow.

    The streams first learn separately, and then in alternating rounds. In a round one stream is frozen, and
    the clips of both predict each other's assignments to the prototypes of the stream that learns.
    The run logs `first_view_loss` and `second_view_loss`, each while its stream learns.

    Paper: <https://arxiv.org/abs/2106.10137>

    Departures: All stages are one run, whose learning rate starts again in each round only with
    `restart_schedule`. The rounds keep the batch and the queue, where the authors halve the one and fill the
    other anew. The paper's fourth round is left out, since it trains only the flow stream. The optical flow
    is DIS, where the paper has TV-L1. The run delivers only the first stream. The departures of `swav` apply
    too.
    """

    Options = ViccOptions
    options: ViccOptions

    def __init__(self, encoder: ClipEncoder, options: ViccOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.second_encoder = run.build_encoder(options.second_view)
        self.second_head = options.build_head(encoder.width)
        self.second_prototypes = self.build_prototypes()

    def views(self) -> list[View]:
        return [self.encoder.view, self.second_encoder.view]

    def compute_schedule_position(self, progress: float) -> float:
        return self.options.compute_schedule_position(progress, self.options.cross_after)

    def step(self, batch: Batch) -> StepResult:
        if self.run.progress < self.options.cross_after:
            return self._step_separately(batch)

        first_stream = (self.encoder, self.head, batch)
        second_stream = (self.second_encoder, self.second_head, batch.to_second_view())
        if self.options.is_second_view_turn(self.run.progress, self.options.cross_after):
            learning_stream, frozen_stream, prototypes = second_stream, first_stream, self.second_prototypes
            metric_name = "second_view_loss"
        else:
            learning_stream, frozen_stream, prototypes = first_stream, second_stream, self.prototypes
            metric_name = "first_view_loss"

        pooled, embeddings = self.project(*learning_stream)
        with torch.no_grad(), preserve_running_stats(self):
            _, frozen_embeddings = self.project(*frozen_stream)
        loss = self.compute_swav_loss(prototypes, torch.cat([embeddings, frozen_embeddings], dim=1), batch)
        return StepResult(loss, pooled, embeddings.flatten(0, 1), {metric_name: loss.detach()})

    def _step_separately(self, batch: Batch) -> StepResult:
        first = super().step(batch)
        _, second_embeddings = self.project(self.second_encoder, self.second_head, batch.to_second_view())
        second_loss = self.compute_swav_loss(self.second_prototypes, second_embeddings, batch)
        metrics = {"first_view_loss": first.loss.detach(), "second_view_loss": second_loss.detach()}
        return StepResult((first.loss + second_loss) / 2, first.features, first.projected, metrics)
