"""Learns from sound that follows the picture, by matching each frame with the sound of its own instant."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vclcli.core.backbones.audio import Spectrogram
from vclcli.core.backbones.timeline import STEP_STAGE, STEP_WIDTH, TemporalConv, TimelineBackbone
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import AudioBatch, Batch
from vclcli.data.loading.samplers.paired import MultimodalSampler
from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.cross_modal import zero_loss
from vclcli.methods.options import ContrastOptions
from vclcli.support.errors import require

_MEL_BANDS = 40
_MIN_SOUND_SECONDS = 0.1


class SyncObjective(nn.Module):
    """Contrasts the features of every frame with those of the sound at every frame of the batch.

    Args:
        encoder: The encoder whose frames are matched.
        options: The head and the loss.
        run: The training context.

    Attributes:
        sampler: Draws one clip of each sample that has audio, with the audio of just that time.
    """

    def __init__(self, encoder: ClipEncoder, options: ContrastOptions, run: Run) -> None:
        super().__init__()
        require(
            isinstance(encoder.backbone, TimelineBackbone),
            "Matching frames with their sound needs the network timeline or activity.",
        )
        seconds = run.frames / run.fps
        require(
            run.frames > 1 and seconds >= _MIN_SOUND_SECONDS,
            f"Matching frames with their sound needs clips of at least 2 frames and {_MIN_SOUND_SECONDS} s. "
            "Raise frames, or lower fps.",
        )
        self.sampler = MultimodalSampler(seconds, 0)
        self.spectrogram = Spectrogram(_MEL_BANDS, AUDIO_SAMPLE_RATE)
        self.sound = nn.Sequential(
            TemporalConv(_MEL_BANDS, STEP_WIDTH, kernel=4, stride=2),
            TemporalConv(STEP_WIDTH, STEP_WIDTH, kernel=3),
            TemporalConv(STEP_WIDTH, STEP_WIDTH, kernel=3),
        )
        self.picture_head = options.build_head(STEP_WIDTH)
        self.sound_head = options.build_head(STEP_WIDTH)
        self.loss = options.build_loss()

    def forward(self, steps: Tensor, audio: AudioBatch | None) -> Tensor:
        """Returns the loss, given the maps (N, STEP_WIDTH, T, 1, 1) of `STEP_STAGE` and the clips' audio."""
        assert audio is not None
        if len(audio.waveforms) == 0:
            return zero_loss(steps)
        pictures = steps[audio.batch_indices].flatten(2)
        spectrograms = interpolate(self.spectrogram(audio.waveforms), 2 * pictures.shape[2], mode="linear")
        seen = self.picture_head(pictures.transpose(1, 2).flatten(0, 1)).float()
        heard = self.sound_head(self.sound(spectrograms).transpose(1, 2).flatten(0, 1)).float()
        instants = torch.arange(len(seen), device=seen.device)
        picture_to_sound: Tensor = self.loss(Pairing.across(seen, instants, heard, instants))
        sound_to_picture: Tensor = self.loss(Pairing.across(heard, instants, seen, instants))
        return (picture_to_sound + sound_to_picture) / 2


class Sync(Method):
    """Matches each frame with the sound of its own instant, among all the instants of the batch.

    The other frames of the same clip are among the negatives, so it is of no use to recognise the scene or
    the voice. The network must learn what moves with the sound. The audio encoder serves only in training.
    This method is vcl's own, and follows no paper.
    """

    Options = ContrastOptions

    def __init__(self, encoder: ClipEncoder, options: ContrastOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sync = SyncObjective(encoder, options, run)
        self.sampler = self.sync.sampler

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips, stages=[STEP_STAGE])
        return StepResult(self.sync(encoded.maps[0], batch.audio), encoded.pooled)
