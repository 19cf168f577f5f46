"""Reads every frame of a video in order, for work that refers to frames by their numbers."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_low

import av

from vclcli.media.clock import has_stall, is_stalled
from vclcli.media.container import demux_timed_packets, open_container
from vclcli.media.facts import UnreadableVideoError
from vclcli.media.gaps import Span
from vclcli.media.packets import UInt8Array
from vclcli.media.pictures import PictureReader
from vclcli.media.source import SourceDecoder, holds_images
from vclcli.media.streams import select_video_stream
from vclcli.media.stretch import Stretch
from vclcli.support.errors import VclError
from vclcli.support.reporting import log

_IMAGE_FOLDER_FPS = 25.0
_NUM_MEASURED_PACKETS = 250
_MAX_ROUNDING_RATIO = 1.1  # Timestamps in whole milliseconds may make a step this much too long.


class FrameReader:
    """Yields upright RGB frames (H, W, 3), whose short side is at most `short_side` pixels.

    Attributes:
        path: The video, the folder of frames or the TIFF stack.
        display_size: The source's width and height as a player shows it. It is known from the first frame on.
        fps: The source's frames per second. It is known from the first frame on.
    """

    def __init__(self, path: Path, short_side: int, stretch: Stretch | None = None) -> None:
        """Sets up the reader. Given a stretch of the source, it reads only the frames of that."""
        self.path = path
        self.display_size = (0, 0)
        self.fps = _IMAGE_FOLDER_FPS
        self._short_side = short_side
        self._stretch = stretch

    def __iter__(self) -> Iterator[UInt8Array]:
        try:
            for picture in self._read_stretch(self._stretch) if self._stretch else self._read_all():
                yield picture.to_ndarray(format="rgb24").astype("uint8", copy=False)
        except UnreadableVideoError as error:
            raise VclError(f"{self.path}: {error}.") from error

    def _read_all(self) -> Iterator[av.VideoFrame]:
        decoder = SourceDecoder(self.path, _IMAGE_FOLDER_FPS, keep_all_frames=True)
        pictures = PictureReader(decoder, self._short_side)
        warned = False
        for index, picture in enumerate(pictures):
            if decoder.num_decode_errors and not warned:
                self._warn_of_damage(decoder.has_clock)
                warned = True
            if index == 0:
                self._describe(decoder, pictures.display_size)
            yield picture

    def _read_stretch(self, stretch: Stretch) -> Iterator[av.VideoFrame]:
        normalizer = stretch.index.make_normalizer(self._short_side, lambda: None)
        self._describe(stretch.index.source, normalizer.display_size)
        if stretch.index.source.num_decode_errors:
            self._warn_of_damage(stretch.index.source.has_clock)
        return (picture.frame for picture in stretch.read_pictures(normalizer))

    def _describe(self, decoder: SourceDecoder, display_size: tuple[int, int]) -> None:
        self.display_size = display_size
        if decoder.has_clock:
            self.fps = _correct_frame_rate(self.path, decoder.timeline.fps)

    def _warn_of_damage(self, has_clock: bool) -> None:
        if has_clock:
            log.warning("%s: it is damaged, so later frames may not match their numbers.", self.path)
        else:
            log.warning("%s: it has a damaged image. A neighbour stands in if it cannot be read.", self.path)


def open_stretch(path: Path, span: Span, frame_rate: float | None) -> Stretch:
    """Returns a stretch of a source. `frame_rate` is that of a folder or a stack, if it is known."""
    try:
        return Stretch(path, span, frame_rate or _IMAGE_FOLDER_FPS)
    except UnreadableVideoError as error:
        raise VclError(f"{path}: {error}.") from error


def estimate_num_frames(path: Path) -> int:
    """Returns about how many frames a source has, without decoding any, or 0 if it cannot be read."""
    with suppress(UnreadableVideoError, av.FFmpegError):
        if holds_images(path):
            with SourceDecoder(path, _IMAGE_FOLDER_FPS).open_images() as readers:
                return len(readers)
        with open_container(path) as container:
            stream = select_video_stream(container)
            return stream.frames or sum(bool(packet.size) for packet in container.demux(stream))
    return 0


def _correct_frame_rate(path: Path, nominal_rate: float) -> float:
    """Returns the rate at which a video's clock runs. FFmpeg guesses too high a one if it stalls early on."""
    with open_container(path) as container:
        packets = demux_timed_packets(container, [select_video_stream(container)])
        timestamps = sorted(timestamp for _, timestamp in islice(packets, _NUM_MEASURED_PACKETS))
    interval = 1 / nominal_rate
    if not has_stall(timestamps, interval):
        return nominal_rate
    # The step that ends a stall may make up for all of it, so it says nothing about the rate.
    steps = (later - earlier for earlier, later in pairwise(timestamps))
    running = [step for before, step in pairwise(steps) if not is_stalled(min(before, step), interval)]
    usual_step = median_low(running or [interval])
    return round(1 / usual_step, 3) if usual_step > _MAX_ROUNDING_RATIO * interval else nominal_rate
