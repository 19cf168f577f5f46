"""SpeedNet, which learns from the playback speed of a clip."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.samplers.speed import SpeedSampler
from vclcli.methods.base import Method, Run, StepResult
from vclcli.support.errors import require
from vclcli.support.settings import Fraction, Settings


class SpeedNetOptions(Settings):
    """The recipe keys of the method `speednet`."""

    frame_noise: Fraction = Field(
        0.03,
        description="The largest standard deviation of the noise that training adds to a frame, whose values "
        "lie in [0, 1]. It hides the beat of a codec's keyframes, which gives away the speed even of a still "
        "scene.",
    )


class SpeedNet(Method):
    """SpeedNet (Benaim et al. 2020) classifies whether a clip plays at normal speed or is sped up.

    It is a binary classifier, not a contrastive method. A batch holds each of its videos at both speeds.

    Paper: <https://arxiv.org/abs/2004.06130>

    Departures: The spatial scale varies by cropping, while the clip's size in pixels stays fixed. The S3D
    backbone has no gating. Frames get noise of a random strength. With `--paper`, the optimiser, the batch
    and the length are vcl's.
    """

    Options = SpeedNetOptions
    options: SpeedNetOptions

    def __init__(self, encoder: ClipEncoder, options: SpeedNetOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(run.frames > 1, "One frame shows no speed. Set frames to 4 or more.")
        self.sampler = SpeedSampler(2)
        self.classifier = nn.Linear(encoder.width, 1)

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(self._add_noise(batch))
        logits = self.classifier(encoded.features).float().view(-1, 2)
        # A sample's first clip plays at normal speed (label 0), and its second is sped up (label 1).
        labels = torch.arange(2.0, device=logits.device).expand_as(logits)
        return StepResult(binary_cross_entropy_with_logits(logits, labels), encoded.pooled)

    def _add_noise(self, batch: Batch) -> Tensor:
        """Returns this process's clips (N, 3, T, H, W), with noise whose strength differs between frames."""
        clips = batch.flat_clips
        draws = torch.rand(2 * len(batch.samples), 1, clips.shape[2], 1, 1, device=clips.device)
        strengths = self.options.frame_noise * batch.shard.select_local(draws)
        # The clips share one pattern, so that it does not depend on how processes divide the batch.
        pattern = torch.randn(clips.shape[2:], device=clips.device)
        return (clips + strengths * pattern).clamp(0, 1)
