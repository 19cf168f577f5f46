"""The audio encoder of a pretrained CLAP, with its spectrogram computed on the network's device."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.hf_families import build_config, import_transformers
from vclcli.core.precision import disable_autocast

_RMS_LEVEL = 0.1
_MIN_RMS_LEVEL = 1e-4
# Stored audio has nothing above 8 kHz. CLAP recognises more if those bands hold faint noise, as they do in
# the recordings that it learned from.
_NOISE_FLOOR = 1e-3
_FUSED_CHANNELS = 4


class ClapEncoder(nn.Module):
    """Maps waveforms (N, samples) to unit vectors (N, width), whatever their volume.

    A waveform is repeated, or cut off, to fill the length that the network takes.

    Paper: <https://arxiv.org/abs/2211.06687>

    Args:
        config: The network's configuration, and under `spectrogram` the values of its feature extractor.
        rate: The sample rate of the waveforms, in hertz.
    """

    window: Tensor
    filters: Tensor

    def __init__(self, config: Mapping[str, Any], rate: int) -> None:
        super().__init__()
        net_config = build_config({**config, "model_type": "clap_audio_model"})
        self.net: Any = import_transformers().ClapAudioModelWithProjection(net_config).float()
        self.width: int = net_config.projection_dim
        spectrogram = config["spectrogram"]
        self._upsampling: float = spectrogram["sampling_rate"] / rate
        self._num_samples: int = spectrogram["nb_max_samples"]
        self._hop_length: int = spectrogram["hop_length"]
        window = torch.hann_window(spectrogram["fft_window_size"])
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("filters", torch.zeros(len(window) // 2 + 1, net_config.num_mel_bins))

    def forward(self, waveforms: Tensor) -> Tensor:
        with disable_autocast(waveforms.device):
            spectrograms = self._compute_spectrograms(waveforms)
        # A model with fusion takes further channels, which it reads only for audio that is longer.
        channels = _FUSED_CHANNELS if self.net.config.enable_fusion else 1
        output = self.net(
            input_features=spectrograms[:, None].expand(-1, channels, -1, -1),
            is_longer=waveforms.new_zeros(len(waveforms), 1, dtype=torch.bool),
        )
        return normalize(output.audio_embeds.float())

    def _compute_spectrograms(self, waveforms: Tensor) -> Tensor:
        """Returns the power (N, steps, bands) in decibels."""
        length = round(waveforms.shape[1] * self._upsampling)
        resampled = torch.fft.irfft(torch.fft.rfft(waveforms, norm="forward"), length, norm="forward")
        levelled = resampled * _RMS_LEVEL / resampled.std(dim=1, keepdim=True).clamp(min=_MIN_RMS_LEVEL)
        filled = levelled.repeat(1, math.ceil(self._num_samples / length))[:, : self._num_samples]
        spectrum = torch.stft(
            filled, len(self.window), self._hop_length, window=self.window, return_complex=True
        )
        return 10 * (spectrum.abs().square().mT @ self.filters + _NOISE_FLOOR).log10()
