"""Co-training of contrastive learners (CoCLR)."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.core.views import View
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions, CoTrainingOptions, Count, MomentumOptions
from vclcli.methods.schemes import MomentumScheme, OnlineNetworks
from vclcli.support.settings import Fraction


class CoclrOptions(CoTrainingOptions, MomentumOptions, ContrastOptions, ClipOptions):
    """The recipe keys of the method `coclr`."""

    queue: Count = Field(
        2048,
        description="The number of earlier keys in each encoder's queue, from which both negatives and mined "
        "positives come. It is limited to the number of training samples.",
    )
    mined: int = Field(
        5,
        ge=1,
        le=1000,
        description="The number of nearest queue entries that are mined as positives (top-k). It is limited "
        "to a tenth of the queue.",
    )
    mine_after: float = Field(
        0.6,
        ge=0,
        lt=1,
        description="The fraction of the run after which co-training starts. It also waits until the queue "
        "is full.",
    )
    drop_own_chance: Fraction = Field(
        0.9,
        description="The probability that a co-training step leaves a clip's own key out of its positives.",
    )


class Coclr(Method):
    """CoCLR (Han et al. 2020) co-trains two MoCo models, one on frames and one on optical flow.

    The models first learn separately, and then in alternating rounds. In a round one model is frozen, and its
    nearest queue entries become extra positives for the other. The last round trains the first model, whose
    encoder the run delivers.
    The run logs `first_view_loss` and `second_view_loss`, each while its model learns.

    Paper: <https://arxiv.org/abs/2010.09709>

    Departures: All stages are one run. With `restart_schedule`, the learning rate starts again in each round,
    and drops at the same fractions as in the first stage, while Adam keeps its moments. The paper's fourth
    round is left out, since it trains only the flow model. The optical flow is DIS, where the paper has
    TV-L1. The departures of `moco` apply too.
    """

    Options = CoclrOptions
    options: CoclrOptions

    def __init__(self, encoder: ClipEncoder, options: CoclrOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(2)
        self.second_encoder = run.build_encoder(options.second_view)
        self.head = options.build_head(encoder.width)
        self.second_head = options.build_head(encoder.width)
        self.first = MomentumScheme(OnlineNetworks(encoder, self.head, nn.Identity()), options, run)
        self.second = MomentumScheme(
            OnlineNetworks(self.second_encoder, self.second_head, nn.Identity()), options, run
        )
        self.num_mined = run.fitted("mined", options.mined, max(1, len(self.first.queue.samples) // 10))
        self.loss = options.build_loss()
        self.second_loss = options.build_loss()

    def views(self) -> list[View]:
        return [self.encoder.view, self.second_encoder.view]

    def compute_schedule_position(self, progress: float) -> float:
        return self.options.compute_schedule_position(progress, self.options.mine_after)

    def step(self, batch: Batch) -> StepResult:
        second_batch = batch.to_second_view()
        queue_is_full = self.first.queue.is_full_at(self.run.step, len(batch.samples))
        if self.run.progress < self.options.mine_after or not queue_is_full:
            return self._step_separately(batch, second_batch)

        if self.options.is_second_view_turn(self.run.progress, self.options.mine_after):
            mined = self._mine_positives(self.first, batch)
            pairing, pooled, projected = self.second(second_batch)
            loss = self.second_loss(self._add_positives(pairing, mined))
            metrics = {"second_view_loss": loss.detach()}
        else:
            mined = self._mine_positives(self.second, second_batch)
            pairing, pooled, projected = self.first(batch)
            loss = self.loss(self._add_positives(pairing, mined))
            metrics = {"first_view_loss": loss.detach()}
        return StepResult(loss, pooled, projected, metrics)

    def _step_separately(self, batch: Batch, second_batch: Batch) -> StepResult:
        first = self.first(batch)
        second = self.second(second_batch)
        first_loss = self.loss(first.pairing)
        second_loss = self.second_loss(second.pairing)
        metrics = {"first_view_loss": first_loss.detach(), "second_view_loss": second_loss.detach()}
        return StepResult((first_loss + second_loss) / 2, first.pooled, first.projected, metrics)

    def _mine_positives(self, frozen: MomentumScheme, batch: Batch) -> Tensor:
        """Returns a mask (B, queue) of each clip's nearest queue entries, and of those from its own video.

        The mask holds for the other model's queue too, because this enqueues the batch, and so keeps the same
        samples in the same order in both.
        """
        queue = frozen.queue
        keys = frozen.encode_keys(batch.clips[:, 1], update_ema=False)
        same_video = batch.samples[:, None] == queue.samples
        similarities = (keys @ queue.vectors.T).masked_fill(same_video, -torch.inf)
        nearest = similarities.topk(self.num_mined).indices
        queue.enqueue(keys, batch.samples)
        return same_video.scatter(1, nearest, True)

    def _add_positives(self, pairing: Pairing, mined: Tensor) -> Pairing:
        """Turns the mined queue entries from negatives into positives."""
        # The candidates are the batch's B keys, followed by the queue.
        mined = pad(mined, (len(mined), 0))
        # A clip's own key is so easy a positive that it would hide the mined ones, so most steps drop it.
        keep_own_key = torch.rand(()) >= self.options.drop_own_chance
        positive = pairing.positive | mined if keep_own_key else mined
        return Pairing.marked(pairing.anchors, pairing.candidates, positive, pairing.negative & ~mined)
