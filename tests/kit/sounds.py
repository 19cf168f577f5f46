"""Real encoded sound whose content is known."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np

RATE = 22_050
PITCHES = {"red": 300, "green": 1000, "blue": 3000}


def tone(hertz, seconds, volume=0.3):
    return volume * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)


def silence(seconds):
    return tone(0, seconds)


def pitch_of(wave, rate=16_000):
    return np.abs(np.fft.rfft(wave)).argmax() * rate / len(wave)


def heard_between(wave, rate=16_000):
    loud = np.flatnonzero(np.abs(wave) > 0.05)
    return loud[0] / rate, loud[-1] / rate


@dataclass
class Sound:
    wave: np.ndarray  # at RATE
    start: float = 0
    codec: str = "aac"
    layout: str = "mono"

    def add_to(self, container):
        """Returns what writes it."""
        stream = container.add_stream(self.codec, RATE, layout=self.layout)

        def write():
            planes = np.tile(self.wave.astype(np.float32), (stream.codec_context.layout.nb_channels, 1))
            frame = av.AudioFrame.from_ndarray(planes, "fltp", self.layout)
            frame.sample_rate, frame.pts, frame.time_base = RATE, round(self.start * RATE), Fraction(1, RATE)
            container.mux([*stream.encode(frame), *stream.encode(None)])

        return write


def write_wav(path, wave):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format="wav") as container:
        Sound(wave, codec="pcm_s16le").add_to(container)()
    return path
