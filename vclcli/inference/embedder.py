"""Embeds stored samples. Encoders that take the same clips share one pass, so each is decoded once."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.optim.swa_utils import update_bn

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.precision import autocast_to
from vclcli.core.time_order import NUM_SAMPLE_TERMS
from vclcli.core.views import VIEWS
from vclcli.data.augment.apply import center_crop
from vclcli.data.loading.inputs import RawClipsByKind
from vclcli.data.loading.sampling import compute_uniform_starts
from vclcli.data.store.samples import Sample
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.inference.still_frames import StillFrames
from vclcli.inference.sums import ClipOrder, SampleSums
from vclcli.media.packets import UInt8Array
from vclcli.methods.cross_modal import CrossModalNetworks, Modality
from vclcli.support.errors import VclError
from vclcli.training.device import choose_inference_precision, translate_oom_errors, tune_for_throughput
from vclcli.training.eval_clips import EVAL_OOM_HINT, EvalClips
from vclcli.training.fast_copies import FastCopies, may_use_fast_copies
from vclcli.training.networks import build_encoder
from vclcli.training.recipes.run_settings import RunSettings

_MAX_CALIBRATION_CLIPS = 256

# It is called after each batch with the samples, the number of them that are finished, and a function that
# waits for the device and returns the first encoder's sum of directions for every sample (N, D).
EmbeddingObserver = Callable[[Sequence[Sample], int, Callable[[], Vectors]], None]


class EmbeddingFunction(Protocol):
    """Maps clips in [0, 1] with shape (N, 3, T, H, W) to features (N, width)."""

    width: int

    def __call__(self, clips: Tensor) -> Tensor: ...


class ProjectedEncoder:
    """The embedding function into the space that video shares with another modality."""

    def __init__(self, networks: CrossModalNetworks, other: Modality, device: torch.device) -> None:
        self._networks = networks
        self._other = other
        with torch.no_grad():
            blank = torch.zeros(1, networks.encoder.width, device=device)
            self.width = networks.project(blank, "video", other).shape[1]

    def __call__(self, clips: Tensor) -> Tensor:
        return self._networks.project(self._networks.encoder.encode(clips).pooled, "video", self._other)


class Embedder:
    """Reads the evaluation clips that a recipe describes, and runs encoders on them.

    Args:
        settings: The recipe's keys.
        device: The device that the encoders are on.
        is_frozen: Whether the encoder is one of named weights. A CPU may then run a transformer at a low
            precision, as it may in `image_motion`. Other runs' whitening would magnify the rounding errors.
    """

    def __init__(self, settings: RunSettings, device: torch.device, *, is_frozen: bool = False) -> None:
        self._settings = settings
        self._device = device
        self._dtype = choose_inference_precision(settings.precision, device)
        is_on_cpu = device.type == "cpu"
        self._min_change = settings.min_change if is_on_cpu and settings.reads_single_frames else 0
        self._fast_copies: FastCopies | None = None
        if (is_frozen or settings.backbone == "image_motion") and may_use_fast_copies(settings, device):
            self._fast_copies = FastCopies()
        self.eval_clips = EvalClips(settings, [VIEWS[settings.view]()], device)

    @property
    def clips_key(self) -> object:
        """A hashable value that is equal for embedders that read the same clips and run at one precision."""
        settings = self._settings
        return (
            self.eval_clips.input_specs,
            settings.fps,
            settings.test_clips,
            settings.time_order,
            settings.framing,
            settings.test_short_side,
            self._min_change,
            self._dtype,
            self._fast_copies is None,
        )

    @torch.no_grad()
    def build_untrained_encoder(self, gallery: Sequence[Sample]) -> ClipEncoder:
        """Builds the encoder with its random initial weights, and fits its batch norms to the gallery.

        Fitting the batch norms alone improves retrieval, and that gain must not be credited to training.
        """
        tune_for_throughput(self._device)
        encoder = build_encoder(self._settings, self._device)
        chosen = np.random.default_rng(0).permutation(len(gallery))[:_MAX_CALIBRATION_CLIPS]
        (reader,) = self.eval_clips.build_readers([gallery[index] for index in chosen]).values()
        # The last batch wraps round, so that all have one size. Batch norm needs at least two clips.
        batch_size = max(2, min(len(chosen), self.eval_clips.batch_size))
        batches = np.resize(np.arange(len(chosen)), (math.ceil(len(chosen) / batch_size), batch_size))
        middle_clips = (reader.read(batch, reader.num_starts[batch] // 2) for batch in batches)
        cropped = (center_crop(clips, self._settings.size, self._device) for clips in middle_clips)
        with translate_oom_errors(EVAL_OOM_HINT):
            update_bn(cropped, nn.Sequential(encoder.view, encoder.backbone))
        return encoder.eval()

    @torch.inference_mode()
    def embed(
        self,
        encoders: Sequence[tuple[Path, EmbeddingFunction]],
        samples: Sequence[Sample],
        observer: EmbeddingObserver | None = None,
        *,
        keeps_order: bool = True,
        max_clips: int | None = None,
    ) -> list[Vectors]:
        """Embeds each sample as the mean direction of its evenly spread, centre-cropped clips.

        Args:
            encoders: Each encoder, after the path of its model, which error messages name.
            samples: The N samples to embed.
            observer: A function that may save the vectors that are finished.
            keeps_order: Whether the recipe's `time_order` applies. It does not in a space that is shared
                with text or audio.
            max_clips: The largest number of clips of a sample, in place of the recipe's `test_clips`.

        Returns:
            For each encoder, unit vectors of shape (N, D).
        """
        functions = [encoder for _, encoder in encoders]
        if self._fast_copies is not None:
            functions = [
                self._fast_copies.get(each) if isinstance(each, nn.Module) else each for each in functions
            ]
        time_order = self._settings.time_order if keeps_order else 0
        sum_directions = partial(
            self._sum_directions, functions, time_order, max_clips or self._settings.test_clips
        )
        sums = sum_directions(samples, self._dtype, observer)
        # A model that was trained in bfloat16 or float32 may have activations beyond float16's range.
        overflowed = np.flatnonzero(np.any([~np.isfinite(total).all(axis=1) for total in sums], axis=0))
        if self._dtype == torch.float16 and len(overflowed) > 0:
            again = sum_directions([samples[row] for row in overflowed.tolist()], torch.float32)
            for total, rows in zip(sums, again, strict=True):
                total[overflowed] = rows
        for total, (path, _) in zip(sums, encoders, strict=True):
            if not np.isfinite(total).all():
                raise VclError(f"{path}: its vectors are NaN. Train with a lower learning_rate.")
        return [l2_normalize(total) for total in sums]

    def _sum_directions(
        self,
        encoders: Sequence[EmbeddingFunction],
        time_order: float,
        max_clips: int,
        samples: Sequence[Sample],
        dtype: torch.dtype,
        observer: EmbeddingObserver | None = None,
    ) -> list[Vectors]:
        """Returns, for each encoder, the sum (N, D) of the unit vectors of each sample's clips."""
        num_terms = NUM_SAMPLE_TERMS if time_order else 1
        sums = [SampleSums(len(samples), num_terms * encoder.width) for encoder in encoders]
        order = None
        if time_order:
            order = ClipOrder(self.eval_clips.count_clips(samples, max_clips), time_order)
        batches = self.eval_clips.iter_batches(samples, max_clips, "Embedding")
        encode = partial(self._encode, encoders, dtype)
        still_frames = StillFrames(self._min_change, samples) if self._min_change else None
        with translate_oom_errors(EVAL_OOM_HINT), closing(batches):
            for sample_indices, raw_clips in batches:
                if still_frames:
                    directions = still_frames.encode(sample_indices, raw_clips["rgb"], encode)
                else:
                    directions = encode(raw_clips)
                if order:
                    directions = order.expand(sample_indices, directions)
                for total, rows in zip(sums, directions, strict=True):
                    total.add(sample_indices, rows)
                if observer:  # The last sample of a batch may have more clips in the next.
                    observer(samples, int(sample_indices[-1]), sums[0].fetch)
            return [total.fetch() for total in sums]

    def _encode(
        self, encoders: Sequence[EmbeddingFunction], dtype: torch.dtype, raw_clips: RawClipsByKind
    ) -> list[Tensor]:
        """Returns each encoder's unit vectors (N, D) of a batch of clips."""
        (clips,) = self.eval_clips.apply_crop(raw_clips)
        with autocast_to(dtype, self._device):
            features = [encoder(clips).float() for encoder in encoders]
        return [normalize(rows, dim=1) for rows in features]


def read_eval_clips(eval_clips: EvalClips, samples: Sequence[Sample], max_clips: int) -> UInt8Array:
    """Returns up to `max_clips` evenly spread clips of each sample, uncropped, as uint8 (N, T, H, W, 3)."""
    reader = next(iter(eval_clips.build_readers(samples).values()))
    starts = [compute_uniform_starts(num_starts, max_clips) for num_starts in reader.num_starts]
    sample_indices = np.repeat(np.arange(len(starts)), [len(own_starts) for own_starts in starts])
    pixels = reader.read(sample_indices, np.concatenate(starts)).pixels
    return pixels.permute(0, 3, 1, 4, 2).contiguous().numpy()
