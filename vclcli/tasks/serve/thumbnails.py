"""Draws the moving thumbnails of stretches."""

from contextlib import suppress
from pathlib import Path

import anyio

from vclcli.data.build.loose import VideoDecoder
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.samples import Sample
from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.inference.search.catalogue import Catalogue
from vclcli.support.errors import UsageError, VclError, translate_os_errors
from vclcli.tasks.plots.pages import draw_thumbnail
from vclcli.tasks.serve.recordings import Recordings, Stretch

_SHORT_SIDE = 144
_AT_ONCE = 2
_MAX_DECODED_SECONDS = 6.0


class Thumbnails:
    """Draws from the set's stored frames, and from the source only where those would not move."""

    def __init__(self, catalogue: Catalogue, recordings: Recordings) -> None:
        self._catalogue = catalogue
        self._recordings = recordings
        self._decoder = VideoDecoder(_AT_ONCE)
        self._settings = StoreSettings(size=_SHORT_SIDE, frame_rate=catalogue.data.store_settings.frame_rate)
        # A grid asks for dozens of thumbnails at once, which must not take the threads of the searches.
        self._threads = anyio.CapacityLimiter(_AT_ONCE)

    async def get(self, stretch: Stretch) -> bytes:
        """Returns a looping WebP of a stretch."""
        return await anyio.to_thread.run_sync(self._draw, stretch, limiter=self._threads)

    def close(self) -> None:
        """Ends the decoder processes."""
        self._decoder.close()

    @translate_os_errors
    def _draw(self, stretch: Stretch) -> bytes:
        # Where the clock jumps, the longest part that has pictures stands for the stretch.
        spans = self._recordings.read_spans(stretch)
        start, end = max(spans, key=lambda span: span[1] - span[0], default=stretch[1:])
        sample = self._catalogue.find_sample(stretch.path, start, end)
        if sample is None:
            raise UsageError(f"{stretch.path}: the set holds no pictures of it at that time.")
        if MIN_SEGMENT_SECONDS <= end - start <= _MAX_DECODED_SECONDS and _is_too_sparse(sample):
            with suppress(VclError):  # Without its source, the stretch still has a picture.
                video = self._decoder.decode_one(Path(stretch.path), self._settings, within=(start, end))
                sample = video.samples(segment=0)[0]
        return draw_thumbnail(sample, _SHORT_SIDE)


def _is_too_sparse(sample: Sample) -> bool:
    """Returns whether under two pictures of a sample are stored. An image model keeps one in some seconds."""
    with sample.open() as video:
        first, stop = video.timestamps.searchsorted([sample.start, sample.end - MIN_SEGMENT_SECONDS / 2])
        return video.header.is_sampled and bool(stop - first < 2)
