"""Contrastive Multiview Coding (CMC)."""

from typing import Annotated

from pydantic import Field

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import VIEWS, View
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import BankOptions, ClipOptions, ContrastOptions
from vclcli.support.settings import one_of


class CmcOptions(BankOptions, ContrastOptions, ClipOptions):
    """The recipe keys of the method `cmc`."""

    second_view: Annotated[str, one_of(VIEWS)] = Field(
        "chroma",
        description="The input representation of the second encoder, which is used only in training.",
    )


class Cmc(Method):
    """Contrastive Multiview Coding (Tian et al. 2020) contrasts two input representations of one clip.

    Each representation, such as lightness and chroma, has its own encoder, memory bank and NCE normalising
    constant. Each encoder's embedding is scored against the other's bank, and the two losses are summed.
    The run logs the two terms as `first_view_loss` and `second_view_loss`.

    Paper: <https://arxiv.org/abs/1906.05849>

    Departures: The run delivers only the first encoder, where the paper concatenates both. All clips of a
    batch share the same noise rows. With `--paper`, each view has a whole ResNet-50.
    """

    Options = CmcOptions

    def __init__(self, encoder: ClipEncoder, options: CmcOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(1)
        self.second_encoder = run.build_encoder(options.second_view)
        self.head = options.build_head(encoder.width)
        self.second_head = options.build_head(encoder.width)
        self.bank = options.build_bank(run)
        self.second_bank = options.build_bank(run)
        self.loss = options.build_loss()
        self.second_loss = options.build_loss()

    def views(self) -> list[View]:
        return [self.encoder.view, self.second_encoder.view]

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips)
        first = self.head(encoded.features)
        second = self.second_head(self.second_encoder(batch.to_second_view().flat_clips))
        first_loss = self.loss(self.second_bank.build_pairing(first, batch.samples))
        second_loss = self.second_loss(self.bank.build_pairing(second, batch.samples))
        self.bank.update(first, batch.samples)
        self.second_bank.update(second, batch.samples)
        metrics = {"first_view_loss": first_loss.detach(), "second_view_loss": second_loss.detach()}
        return StepResult(first_loss + second_loss, encoded.pooled, first, metrics)
