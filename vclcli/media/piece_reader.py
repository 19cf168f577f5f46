"""Decodes and scales the pieces of one large video on several threads.

FFmpeg's own frame threads would make the pictures of a damaged file depend on the number of threads. Here
each piece has a new decoder of its own, and the file alone decides where the pieces start.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import av
from av.container import InputContainer

from vclcli.media.container import open_container
from vclcli.media.decoder_options import configure_decoder, copy_decoder
from vclcli.media.normalize import FrameNormalizer
from vclcli.media.orientation import UPRIGHT, read_orientation
from vclcli.media.pieces import Piece, cut_into_pieces
from vclcli.media.streams import read_frame_rate, select_video_stream
from vclcli.media.timeline import Timeline

_Pictures = list[av.VideoFrame]


class PieceReader:
    """Yields the pictures of a video, up to the first piece that is damaged or out of the ordinary.

    Args:
        path: A video in H.264 or HEVC.
        normalizer: The normalizer that was made from the video's first frame.
        short_side: The largest short side of the pictures, in pixels.
        threads: The number of pieces to decode at once.
        on_progress: Is called for each decoded frame, from any of the threads.

    Attributes:
        timeline: The times of all frames if every picture was yielded, and otherwise None.
    """

    def __init__(
        self,
        path: Path,
        normalizer: FrameNormalizer,
        short_side: int,
        threads: int,
        on_progress: Callable[[], None],
    ) -> None:
        self.timeline: Timeline | None = None
        self._path = path
        self._normalizer = normalizer
        self._short_side = short_side
        self._threads = threads
        self._on_progress = on_progress

    def __iter__(self) -> Iterator[av.VideoFrame]:
        with open_container(self._path) as container:
            stream = select_video_stream(container)
            timeline = Timeline(read_frame_rate(stream))
            with closing(self._decode_ahead(container, stream, timeline)) as results:
                for is_last, future in results:
                    pictures = future.result()
                    if pictures is None:
                        return
                    yield from pictures
                    if is_last:
                        self.timeline = timeline

    def _decode_ahead(
        self, container: InputContainer, stream: av.VideoStream, timeline: Timeline
    ) -> Generator[tuple[bool, Future[_Pictures | None]]]:
        """Yields for each piece whether it is the last, and its pictures. Later ones have been started."""
        width, height = self._normalizer.output_size
        time_base = float(stream.time_base or 0)
        pending: deque[tuple[bool, Future[_Pictures | None]]] = deque()
        pool = ThreadPoolExecutor(self._threads)
        try:
            for piece in cut_into_pieces(container, stream, width * height * 3 // 2):
                kept = {pts for pts, span in piece.times if timeline.add(pts * time_base, span * time_base)}
                pending.append((piece.is_last, pool.submit(self._decode, stream.codec_context, piece, kept)))
                # Two more pieces wait, so that no thread idles while a slow piece holds up those after it.
                if len(pending) > self._threads + 1:
                    yield pending.popleft()
            yield from pending
        finally:
            pool.shutdown(cancel_futures=True)

    def _decode(self, template: av.VideoCodecContext, piece: Piece, kept: set[int]) -> _Pictures | None:
        """Returns the pictures whose timestamps are in `kept`, or None unless all frames come as expected."""
        decoder = copy_decoder(template)
        configure_decoder(decoder, self._short_side, piece.count_longest_gop())
        normalizer = self._normalizer.copy()
        pictures, stamps = [], []
        try:
            for packet in [*piece.packets, None]:
                for frame in decoder.decode(packet):
                    self._on_progress()
                    # The copy of the decoder lacks the container's orientation, so that of the first frame
                    # must hold for all.
                    if frame.is_corrupt or frame.pts is None or read_orientation(frame) != UPRIGHT:
                        return None
                    stamps.append(frame.pts)
                    if frame.pts in kept:
                        pictures.append(normalizer.convert(frame))
        except av.FFmpegError:
            return None
        is_in_order = all(earlier < later for earlier, later in pairwise(stamps))
        return pictures if is_in_order and {time.pts for time in piece.times} <= set(stamps) else None
