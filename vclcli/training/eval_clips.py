"""Reads clips for evaluation and inference: evenly spread, cropped square, and not augmented."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vclcli.core.transfer import to_device
from vclcli.core.views import View
from vclcli.data.augment.framing import CENTRE_CROP, Crop, crop_and_resize_raw
from vclcli.data.augment.params import make_square_crop_params
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.inputs import InputKind, RawClipsByKind, build_inputs, plan_inputs
from vclcli.data.loading.loader import ClipRequest, choose_num_workers, load_clips
from vclcli.data.loading.sampling import IntArray, compute_uniform_starts
from vclcli.data.store.samples import Sample
from vclcli.support import distributed
from vclcli.support.reporting import progress_bar
from vclcli.training.batches import build_clip_readers, build_input_spec
from vclcli.training.recipes.run_settings import RunSettings

EVAL_OOM_HINT = "Free some, or give --device cpu."
_CPU_PIXELS_PER_BATCH = 1_500_000
_GPU_PIXELS_PER_BATCH = 12_000_000
_MAX_SAMPLES_WITHOUT_WORKERS = 32  # So few samples are read in less time than workers take to start.


class EvalClips:
    """Reads the clips that stand for each sample at test time, and crops them for the network.

    Reading and cropping are separate steps, so that one decoded batch can serve several crops.

    Attributes:
        input_specs: What each view needs.
        batch_size: The number of clips in a batch, which is chosen to suit the device.
    """

    def __init__(self, settings: RunSettings, views: Sequence[View], device: torch.device) -> None:
        self._settings = settings
        self._device = device
        self.input_specs = tuple(build_input_spec(settings, view) for view in views)
        pixels_per_batch = _CPU_PIXELS_PER_BATCH if device.type == "cpu" else _GPU_PIXELS_PER_BATCH
        self.batch_size = max(1, pixels_per_batch // (settings.frames * settings.size**2))
        if settings.test_short_side > settings.short_side:  # The decoded frames are then the larger part.
            self.batch_size = max(1, pixels_per_batch // settings.test_short_side**2)

    def build_readers(self, samples: Sequence[Sample]) -> dict[InputKind, ClipReader]:
        """Builds a reader of these samples for each kind of input. That of the first view comes first."""
        settings = self._settings.model_copy(update={"read_size": self._settings.test_short_side})
        return build_clip_readers(settings, samples, self.input_specs)

    def count_clips(self, samples: Sequence[Sample], max_clips: int) -> IntArray:
        """Returns the number of clips (N,) that `iter_batches` gives of each sample."""
        return next(iter(self.build_readers(samples).values())).num_starts.clip(max=max_clips)

    def iter_batches(
        self, samples: Sequence[Sample], max_clips: int, title: str
    ) -> Generator[tuple[IntArray, RawClipsByKind]]:
        """Yields batches of decoded clips, in the order of the samples. Closing it ends the workers.

        Args:
            samples: The samples to read.
            max_clips: The largest number of clips to spread over one sample. They may span several batches.
            title: What the progress bar calls the work.

        Yields:
            The index in `samples` of each clip (N,), and the clips, on the device, to pass to `apply_crop`.
        """
        readers = self.build_readers(samples)
        main_reader = next(iter(readers.values()))
        num_workers = 0
        if len(samples) > _MAX_SAMPLES_WITHOUT_WORKERS:
            num_clips = len(readers) * self.batch_size * distributed.local_world_size()
            num_workers = choose_num_workers(main_reader, num_clips, None)
        with ExitStack() as stack:
            loaders = []
            for reader in readers.values():
                requests = self._iter_requests(main_reader, max_clips)
                loader = load_clips(reader, requests, num_workers, self._device)
                loaders.append(stack.enter_context(closing(loader)))
            show = stack.enter_context(progress_bar(title))
            for loaded in zip(*loaders, strict=True):
                request, _ = loaded[0]
                raw_clips = {kind: clips for kind, (_, clips) in zip(readers, loaded, strict=True)}
                yield request.sample_indices, to_device(raw_clips, self._device)
                done = int(request.sample_indices[-1]) + 1
                show(done / len(samples), f"{done:,} of {len(samples):,} samples")

    def apply_crop(self, raw_clips: RawClipsByKind, crop: Crop = CENTRE_CROP) -> list[Tensor]:
        """Returns each view's input on the device: clips (N, 3, T, size, size) with values in [0, 1]."""
        framing = self._settings.framing
        if not framing.is_plain and "flow" not in raw_clips:
            clips = crop_and_resize_raw(raw_clips["rgb"], framing, crop)
            return [clips[:, :, : spec.num_frames] for spec in self.input_specs]
        shapes = next(iter(raw_clips.values())).shapes
        params = make_square_crop_params(shapes, crop.position, crop.flip)
        planned = plan_inputs(raw_clips, params, self._settings.size, self._device)
        return build_inputs(to_device(planned, self._device), self.input_specs)

    def _iter_requests(self, reader: ClipReader, max_clips: int) -> Iterator[ClipRequest]:
        clips = (
            (index, start)
            for index, num_starts in enumerate(reader.num_starts)
            for start in compute_uniform_starts(num_starts, max_clips)
        )
        while batch := list(islice(clips, self.batch_size)):
            sample_indices, starts = np.array(batch).T
            yield ClipRequest(step=0, sample_indices=sample_indices, starts=starts)
