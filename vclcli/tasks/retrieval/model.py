"""A run, ready to turn samples into vectors."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.augment.apply import augment
from vclcli.data.augment.draw import centre_crop
from vclcli.data.clips import ClipReader, RawClips
from vclcli.data.loader import Request, load, worker_count
from vclcli.data.prepared import Sample
from vclcli.data.sampling import evenly_spread
from vclcli.support.errors import VclError
from vclcli.support.files import StrPath
from vclcli.support.report import log, progress
from vclcli.tasks.inputs import find_run
from vclcli.tasks.retrieval.neighbours import Vectors, unit
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, explained_out_of_memory
from vclcli.training.model import build_method

_CPU_PIXELS_AT_ONCE = 1_500_000
_GPU_PIXELS_AT_ONCE = 12_000_000
_CALIBRATION_CLIPS = 256
_OUT_OF_MEMORY = "Free some, or give --device cpu."
_FEW_SAMPLES = 32  # are read sooner than workers start


class Model:
    def __init__(self, checkpoint: StrPath | None, device: str) -> None:
        self.device = choose_device(device)
        self.checkpoint = Checkpoint.load(find_run(checkpoint))
        self.settings = self.checkpoint.recipe.run
        self.encoder = self.checkpoint.method(self.device).encoder.eval()
        if not self.checkpoint.finished:
            log.warning(
                "%s has not finished: it is at step %d.", self.checkpoint.path.parent, self.checkpoint.step
            )

    @property
    def gpu(self) -> int | None:
        return (self.device.index or 0) if self.device.type == "cuda" else None

    def vectors(self, samples: Sequence[Sample]) -> Vectors:
        """A unit vector for each sample (N, D): the mean direction of evenly spread, centre-cropped clips."""
        return self._embed([self.encoder], samples)[0]

    def vectors_beside_untrained(self, samples: Sequence[Sample], gallery: Sequence[Sample]) -> list[Vectors]:
        """The same, and what the run's initial weights give."""
        return self._embed([self.encoder, self._untrained(gallery)], samples)

    @torch.no_grad()
    def _untrained(self, gallery: Sequence[Sample]) -> ClipEncoder:
        """Its batch norms see some of the gallery first. That alone helps, and must not pass for learning."""
        encoder = build_method(self.checkpoint.recipe, self.device).encoder
        order = np.random.default_rng(0).permutation(len(gallery))[:_CALIBRATION_CLIPS]
        reader = self._reader([gallery[number] for number in order])
        size = max(2, min(len(order), self._at_once))
        batches = np.resize(np.arange(len(order)), (-(-len(order) // size), size))
        clips = (self._centred(reader.read(batch, reader.choices[batch] // 2)) for batch in batches)
        with explained_out_of_memory(_OUT_OF_MEMORY):
            update_bn(clips, nn.Sequential(encoder.view, encoder.backbone))
        return encoder.eval()

    @property
    def _at_once(self) -> int:
        pixels = _CPU_PIXELS_AT_ONCE if self.device.type == "cpu" else _GPU_PIXELS_AT_ONCE
        return max(1, pixels // (self.settings.frames * self.settings.size**2))

    def _reader(self, samples: Sequence[Sample]) -> ClipReader:
        return ClipReader(samples, self.settings.clip_frames, self.settings.fps, self.settings.short_side)

    def _centred(self, raw: RawClips) -> Tensor:
        return augment(raw.pixels.to(self.device), centre_crop(raw.shapes), self.settings.size)

    @torch.inference_mode()
    def _embed(self, encoders: list[ClipEncoder], samples: Sequence[Sample]) -> list[Vectors]:
        reader, at_once = self._reader(samples), self._at_once
        workers = worker_count(reader, at_once, None) if len(samples) > _FEW_SAMPLES else 0
        sums = np.zeros((len(encoders), len(samples), self.encoder.width), np.float32)
        with (
            explained_out_of_memory(_OUT_OF_MEMORY),
            closing(load(reader, self._requests(reader, at_once), workers)) as loaded,
            progress("Embedding") as show,
        ):
            for request, raw in loaded:
                clips = self._centred(raw)
                for total, encoder in zip(sums, encoders, strict=True):
                    np.add.at(
                        total, request.samples, functional.normalize(encoder(clips), dim=1).cpu().numpy()
                    )
                done = int(request.samples[-1]) + 1
                show(done / len(samples), f"{done:,} of {len(samples):,} samples")
        if not np.isfinite(sums).all():
            raise VclError(
                f"{self.checkpoint.path}: its vectors are not numbers. Train with a lower learning_rate."
            )
        return list(map(unit, sums))

    def _requests(self, reader: ClipReader, at_once: int) -> Iterator[Request]:
        clips = (
            (number, start)
            for number, choices in enumerate(reader.choices)
            for start in evenly_spread(choices, self.settings.test_clips)
        )
        while batch := list(islice(clips, at_once)):
            yield Request(0, *np.array(batch).T)
