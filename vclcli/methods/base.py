"""What the training loop asks of a method."""

from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.batches import Batch
from vclcli.data.sampling import ClipSampler
from vclcli.support.settings import Settings


class StepResult(NamedTuple):
    loss: Tensor
    features: Tensor  # (N, D), watched for collapse


class Method(nn.Module):
    Options: ClassVar[type[Settings]]  # the recipe keys that this method adds
    sampler: ClipSampler  # which clips of a video a batch holds

    def __init__(self, encoder: ClipEncoder, options: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def step(self, batch: Batch) -> StepResult:
        raise NotImplementedError
