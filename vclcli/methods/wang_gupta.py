"""Wang and Gupta's method, which learns from tracked patches."""

from pydantic import Field

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions
from vclcli.support.settings import Fraction


class WangGuptaOptions(ContrastOptions, ClipOptions):
    """The recipe keys of the method `wang_gupta`."""

    mine_after: Fraction = Field(
        0.1,
        description="The fraction of the run after which one of each pair's two negatives is mined, as "
        "`mining` says. Until then both are random.",
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        if "mining" not in self.loss_keys() or self.mining == "random":
            unused["mine_after"] = "no negatives are mined"
        return unused


class WangGupta(Method):
    """Wang and Gupta (2015) match the first and last patch of a tracked moving region, with a triplet loss.

    The negatives are patches of other videos. They are random at first, and later half of them are mined.

    Paper: <https://arxiv.org/abs/1505.00687>

    Departures: Patches are found and tracked with dense optical flow, where the paper uses SURF points and a
    KCF tracker. A patch is a clip, unless `frames` is 1. Each pair has two negatives, where the paper has
    four. The hinge applies to twice the cosine distance. With `--paper`, the backbone is VGG-16 with batch
    norm, where the paper has AlexNet.
    """

    Options = WangGuptaOptions
    options: WangGuptaOptions

    def __init__(self, encoder: ClipEncoder, options: WangGuptaOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(2)
        self.head = options.build_head(encoder.width)
        self.random_loss = options.build_loss(mining="random")
        self.mined_loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips)
        projected = self.head(encoded.features)
        pairing = Pairing.within(projected, batch.flat_samples)
        first_loss = self.random_loss(pairing)
        if self.run.progress >= self.options.mine_after:
            second_loss = self.mined_loss(pairing)
        else:
            second_loss = self.random_loss(pairing)
        return StepResult((first_loss + second_loss) / 2, encoded.pooled, projected)
