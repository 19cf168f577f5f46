"""SpeedNet, which learns from the playback speed of a clip."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.speed import SpeedSampler
from vclcli.methods.base import Method, Run, StepResult
from vclcli.support.errors import require
from vclcli.support.settings import Settings


class SpeedNet(Method):
    """SpeedNet (Benaim et al. 2020) classifies whether a clip plays at normal speed or is sped up.

    It is a binary classifier, not a contrastive method. A batch holds each of its videos at both speeds.

    Paper: <https://arxiv.org/abs/2004.06130>

    Departures: The spatial scale varies by cropping, while the clip's size in pixels stays fixed. The S3D
    backbone has no gating. With `--paper`, the optimiser, the batch and the length are vcl's.
    """

    def __init__(self, encoder: ClipEncoder, options: Settings, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(run.frames > 1, "One frame shows no speed. Set frames to 4 or more.")
        self.sampler = SpeedSampler(2)
        self.classifier = nn.Linear(encoder.width, 1)

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips)
        logits = self.classifier(encoded.features).float().view(-1, 2)
        # A sample's first clip plays at normal speed (label 0), and its second is sped up (label 1).
        labels = torch.arange(2.0, device=logits.device).expand_as(logits)
        return StepResult(binary_cross_entropy_with_logits(logits, labels), encoded.pooled)
