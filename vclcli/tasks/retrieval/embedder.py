"""Shows samples to encoders that take the same clips, so that they are decoded once for all."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import VIEWS
from vclcli.data.augment.apply import centred
from vclcli.data.clips import ClipReader
from vclcli.data.loader import Request, load, worker_count
from vclcli.data.prepared import Sample
from vclcli.data.sampling import evenly_spread
from vclcli.support.errors import VclError
from vclcli.support.report import progress
from vclcli.tasks.retrieval.neighbours import Vectors, unit
from vclcli.training.device import explained_out_of_memory
from vclcli.training.feed import clip_reader, stream_for
from vclcli.training.model import build_encoder
from vclcli.training.recipe import RunSettings

_CPU_PIXELS_AT_ONCE = 1_500_000
_GPU_PIXELS_AT_ONCE = 12_000_000
_CALIBRATION_CLIPS = 256
_OUT_OF_MEMORY = "Free some, or give --device cpu."
_FEW_SAMPLES = 32  # are read sooner than workers start


class Embedder:
    def __init__(self, settings: RunSettings, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._stream = stream_for(settings, VIEWS[settings.view]())
        pixels = _CPU_PIXELS_AT_ONCE if device.type == "cpu" else _GPU_PIXELS_AT_ONCE
        self._at_once = max(1, pixels // (settings.frames * settings.size**2))

    @property
    def clips_key(self) -> object:
        """Equal for embedders that show the same clips."""
        settings = self._settings
        return self._stream, settings.fps, settings.size, settings.short_side, settings.test_clips

    @torch.no_grad()
    def untrained(self, gallery: Sequence[Sample]) -> ClipEncoder:
        """The run's initial weights. Their batch norms see some of the gallery first.

        That alone helps, and must not pass for learning.
        """
        encoder = build_encoder(self._settings, self._device)
        order = np.random.default_rng(0).permutation(len(gallery))[:_CALIBRATION_CLIPS]
        reader = clip_reader(self._settings, [gallery[number] for number in order], self._stream)
        size = max(2, min(len(order), self._at_once))
        batches = np.resize(np.arange(len(order)), (-(-len(order) // size), size))
        raws = (reader.read(batch, reader.choices[batch] // 2) for batch in batches)
        with explained_out_of_memory(_OUT_OF_MEMORY):
            clips = (centred(raw, self._settings.size, self._device) for raw in raws)
            update_bn(clips, nn.Sequential(encoder.view, encoder.backbone))
        return encoder.eval()

    @torch.inference_mode()
    def embed(self, encoders: Sequence[tuple[Path, ClipEncoder]], samples: Sequence[Sample]) -> list[Vectors]:
        """For each checkpoint's encoder (N, D): the mean direction of evenly spread, centre-cropped clips."""
        reader = clip_reader(self._settings, samples, self._stream)
        workers = worker_count(reader, self._at_once, None) if len(samples) > _FEW_SAMPLES else 0
        sums = [np.zeros((len(samples), encoder.width), np.float32) for _, encoder in encoders]
        with (
            explained_out_of_memory(_OUT_OF_MEMORY),
            closing(load(reader, self._requests(reader), workers)) as loaded,
            progress("Embedding") as show,
        ):
            for request, raw in loaded:
                clips = centred(raw, self._settings.size, self._device)
                for total, (_, encoder) in zip(sums, encoders, strict=True):
                    np.add.at(
                        total, request.samples, functional.normalize(encoder(clips), dim=1).cpu().numpy()
                    )
                done = int(request.samples[-1]) + 1
                show(done / len(samples), f"{done:,} of {len(samples):,} samples")
        for total, (path, _) in zip(sums, encoders, strict=True):
            if not np.isfinite(total).all():
                raise VclError(f"{path}: its vectors are not numbers. Train with a lower learning_rate.")
        return list(map(unit, sums))

    def _requests(self, reader: ClipReader) -> Iterator[Request]:
        clips = (
            (number, start)
            for number, choices in enumerate(reader.choices)
            for start in evenly_spread(choices, self._settings.test_clips)
        )
        while batch := list(islice(clips, self._at_once)):
            yield Request(0, *np.array(batch).T)
