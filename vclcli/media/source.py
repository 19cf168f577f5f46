"""Decodes a user's video, folder of numbered frames or TIFF stack in one pass from start to end."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer

from vclcli.media.clock import FrameTimes
from vclcli.media.container import open_container
from vclcli.media.decoder_options import configure_decoder
from vclcli.media.facts import UnreadableVideoError, VideoMetadata
from vclcli.media.gaps import Gaps
from vclcli.media.names import find_frame_sequence, is_stack
from vclcli.media.streams import (
    FramesTooLargeError,
    read_declared_seconds,
    read_frame_rate,
    select_video_stream,
)
from vclcli.media.timeline import Timeline

NO_FRAMES = "none of its frames can be decoded; it is damaged, so copy it again"


def holds_images(path: Path) -> bool:
    """Returns whether a source is a folder of frames or a TIFF stack."""
    return path.is_dir() or is_stack(path)


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Turns a failure of the file system into an `UnreadableVideoError` that need not last."""
    try:
        yield
    except OSError as error:
        reason = f"{error.strerror}; check the file and its permissions"
        raise UnreadableVideoError(reason, permanent=False) from error


class SourceDecoder:
    """Yields a source's frames. The attributes are complete afterwards.

    A damaged frame of a video is skipped. In a folder or a stack, a neighbour stands in for it, so that
    every frame keeps its number.

    Attributes:
        path: The source.
        timeline: The times of the frames.
        pixel_aspect: The width of a pixel divided by its height.
        codec: FFmpeg's name for the video codec.
        has_clock: Whether the frames come with times, which those of a folder or a stack do not.
        has_audio: Whether the file has an audio stream.
        has_subtitles: Whether the file has a subtitle stream.
        num_decode_errors: The number of packets, frames and images that were damaged.
        declared_seconds: The duration that the file's header gives, or 0.
        last_key_packet: The number of the latest packet that was marked as a keyframe.
    """

    def __init__(
        self,
        path: Path,
        frame_rate: float,
        *,
        keep_all_frames: bool = False,
        short_side: int | None = None,
        first_packet: int = 0,
    ) -> None:
        """Sets up the decoder, without opening the source yet.

        Args:
            path: A video, an image, a folder of numbered images or a TIFF stack.
            frame_rate: The frames per second to assume for a folder or a stack.
            keep_all_frames: Whether to also yield the frames that the timeline drops.
            short_side: The short side to which the frames will be scaled. Given that, the decoder may skip
                work that would not show.
            first_packet: The number of the packet at which to start decoding a video. The attributes then
                describe only the rest of it.
        """
        self.path = path
        self._keep_all_frames = keep_all_frames
        self._short_side = short_side
        self._first_packet = first_packet
        self.timeline = Timeline(frame_rate)
        self.pixel_aspect = Fraction(1)
        self.codec = ""
        self.has_clock = False
        self.has_audio = False
        self.has_subtitles = False
        self.num_decode_errors = 0
        self.declared_seconds = 0.0
        self.last_key_packet = 0
        self._num_corrupt_packets = 0
        self._num_lost_images = 0

    def __iter__(self) -> Iterator[av.VideoFrame]:
        with translate_read_errors():
            if holds_images(self.path):
                with self.open_images() as readers:
                    yield from self._number_images(read() for read in readers)
            else:
                yield from self._read_video()
        if self.timeline.num_frames:
            return
        if self.codec == "webp" and self.path.is_file():
            raise UnreadableVideoError("it is an animated or damaged WebP; save it as a GIF or a video")
        raise UnreadableVideoError(NO_FRAMES)

    def read_header(self, container: InputContainer) -> av.VideoStream:
        """Sets the attributes that an open video's header decides, and returns the stream to decode."""
        stream = select_video_stream(container)
        self.codec = stream.codec_context.codec.canonical_name
        self.pixel_aspect = stream.sample_aspect_ratio or Fraction(1)
        self.timeline = Timeline(read_frame_rate(stream))
        self.has_clock = True
        self.has_audio = bool(container.streams.audio)
        self.has_subtitles = bool(container.streams.subtitles)
        self.declared_seconds = read_declared_seconds(container, stream)
        return stream

    @contextmanager
    def open_images(self) -> Iterator[list[Callable[[], av.VideoFrame | None]]]:
        """Yields a function for each frame of a folder or a stack, which gives None if that is damaged."""
        if not self.path.is_dir():
            from vclcli.media.stacks import open_stack  # It would slow every decoder's start.

            self.codec = "tiff"
            with open_stack(self.path) as readers:
                yield readers
            return
        names = find_frame_sequence(os.listdir(self.path))
        if not names:
            raise UnreadableVideoError("it is a folder without numbered frames; name the videos in it")
        if is_stack(self.path / names[0]):
            raise UnreadableVideoError("it is a folder of TIFF stacks, and each is a video; name one of them")
        yield [partial(self._read_image, self.path / name) for name in names]

    def describe(self, frame_times: FrameTimes, gaps: Gaps, display_size: tuple[int, int]) -> VideoMetadata:
        """Describes the finished source, given what its timeline came to, and its width and height."""
        width, height = display_size
        return VideoMetadata(
            frames=self.timeline.num_frames,
            width=width,
            height=height,
            seconds=round(frame_times.seconds, 3),
            codec=self.codec,
            warning=self.describe_damage(frame_times, gaps),
        )

    def describe_damage(self, frame_times: FrameTimes, gaps: Gaps) -> str:
        """Returns a warning, or an empty string for an intact source, given what its timeline came to."""
        num_frames = self.timeline.num_frames
        if self._num_lost_images:
            return f"{self._num_lost_images} of its {num_frames} images cannot be read; neighbours stand in"
        kept = f"kept the {num_frames} frames that decode"
        seconds = frame_times.seconds
        tolerance = max(0.5, 0.01 * gaps.to_picture_time(seconds))
        # The header counts in the source's clock, in which a join of two recordings may be a long step.
        if self.declared_seconds - seconds > tolerance:
            seconds = max(seconds, self.timeline.measure_clock_seconds())
        if self.declared_seconds - seconds > tolerance:
            return f"truncated at {seconds:.1f} s of {self.declared_seconds:.1f} s; {kept}"
        # MPEG-TS numbers its packets, so it takes one for damaged wherever two recordings were joined.
        num_joins = max(0, len(frame_times.origins) - 1) + len(gaps.spans)
        is_damaged = self.num_decode_errors > min(self._num_corrupt_packets, num_joins)
        return f"damaged or truncated; {kept}" if is_damaged else ""

    def check_gaps_by_sound(
        self, gaps: Gaps, audio_path: Path | None, origins: list[float], on_progress: Callable[[], None]
    ) -> Gaps:
        """Returns the gaps without those through which the audio, or that of `audio_path`, goes on."""
        if not gaps.spans or not (audio_path or self.has_audio):
            return gaps
        from vclcli.media.audible_pauses import drop_audible_pauses  # It loads NumPy.

        return drop_audible_pauses(gaps, audio_path or self.path, [] if audio_path else origins, on_progress)

    def _read_video(self) -> Iterator[av.VideoFrame]:
        with open_container(self.path) as container:
            stream = self.read_header(container)
            time_base = float(stream.time_base or 0)
            for frame in self._decode(container, stream):
                timestamp = frame.pts * time_base if frame.pts is not None and time_base else math.nan
                if self.timeline.add(timestamp, frame.duration * time_base) or self._keep_all_frames:
                    yield frame

    def _number_images(self, images: Iterable[av.VideoFrame | None]) -> Iterator[av.VideoFrame]:
        """Puts images on the timeline, with a neighbour in place of each None."""
        frame = None
        for count, image in enumerate(images, 1):
            if image is None:
                self._num_lost_images += 1
                self.num_decode_errors += 1
            else:
                frame = image
            # The first image that can be read also stands in for all those before it.
            while frame is not None and self.timeline.num_frames < count:
                if self.timeline.add() or self._keep_all_frames:
                    yield frame

    def _read_image(self, path: Path) -> av.VideoFrame | None:
        try:
            with open_container(path) as container:
                return next(self._decode(container, select_video_stream(container)), None)
        except FramesTooLargeError:
            raise
        except UnreadableVideoError:
            return None

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        decoder = stream.codec_context
        self.codec = decoder.codec.canonical_name
        configure_decoder(decoder, self._short_side)
        for packet in self._demux(container, stream):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                self.num_decode_errors += 1
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self.num_decode_errors += 1
                yield frame

    def _demux(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator["av.Packet[av.VideoStream] | None"]:
        """Yields the stream's packets up to the first read error, and then None to flush the decoder."""
        try:
            for number, packet in islice(enumerate(container.demux(stream)), self._first_packet, None):
                if packet.is_keyframe:
                    self.last_key_packet = number
                if packet.is_corrupt:
                    self._num_corrupt_packets += 1
                    self.num_decode_errors += 1
                if packet.size:  # An empty packet would end decoding early.
                    yield packet
        except av.FFmpegError:
            self.num_decode_errors += 1
        yield None
