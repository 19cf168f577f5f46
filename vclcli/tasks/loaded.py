"""A model for use from Python."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from vclcli.data.samples import Sample
from vclcli.data.sampling import evenly_spread
from vclcli.media.packets import Pixels
from vclcli.support.errors import explained
from vclcli.support.files import StrPath, absolute
from vclcli.support.temporary import scratch_folder
from vclcli.tasks.frames_in import VideoNetwork, crop_before
from vclcli.tasks.loose import store_one
from vclcli.tasks.plain_clips import PlainClips
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.neighbours import Vectors, unit


class LoadedModel:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.encoder = model.encoder  # a torch module, from clips in [0, 1] (N, 3, T, H, W) to (N, D)
        crop_before(self.encoder, model.settings.size)
        frames = model.settings.frames + self.encoder.view.extra_frames
        self.network = VideoNetwork(self.encoder, frames, model.settings.size)
        self.classes = model.checkpoint.classes

    @explained
    def embed(self, video: StrPath) -> Vectors:
        """One unit vector (D,). A long video's is the mean of its segments'."""
        with self._samples(video) as samples:
            vector: Vectors = unit(self._model.vectors(samples).sum(axis=0, keepdims=True))[0]
        return vector

    @explained
    def clips(self, video: StrPath) -> Pixels:
        """The frames that `embed` reads, as the exported ONNX model takes them: uint8 (N, T, H, W, 3)."""
        with self._samples(video) as samples:
            plain = PlainClips(self._model.settings, self._model.checkpoint.views(), self._model.device)
            reader = next(iter(plain.readers(samples).values()))
            starts = [evenly_spread(choices, self._model.settings.test_clips) for choices in reader.choices]
            numbers = np.repeat(np.arange(len(starts)), list(map(len, starts)))
            pixels = reader.read(numbers, np.concatenate(starts)).pixels
        return pixels.permute(0, 3, 1, 4, 2).contiguous().numpy()

    @contextmanager
    def _samples(self, video: StrPath) -> Iterator[list[Sample]]:
        with scratch_folder() as store:
            yield store_one(absolute(video), store, self._model.checkpoint.store_settings).samples()


@explained
def load(checkpoint: StrPath | None = None, *, device: str = "auto") -> LoadedModel:
    """Open a run or an export."""
    return LoadedModel(Model(checkpoint, device))
