"""Converts frames of any size, depth, colour space and orientation to small, upright, 8-bit frames."""

from collections.abc import Callable, Iterable
from copy import copy
from fractions import Fraction
from functools import partial
from typing import Self

import av
from av.filter import Graph
from av.video.reformatter import ColorRange

from vclcli.media.colour_tags import UNSPECIFIED, Matrix, is_yuv, may_hold_raw_levels, read_colour_space
from vclcli.media.orientation import UPRIGHT, Orientation, read_orientation

# The modules `colour` and `levels` are imported where they are needed. They load NumPy, which would slow the
# start of every decoder process.

_MAX_ASPECT = 4  # A frame with a greater aspect ratio is scaled by its long side.
_LARGE_RATIO = 4
_SCALE_FLAGS = "flags=bicubic+accurate_rnd:out_range=tv"

_Filter = tuple[str, str | None]  # It holds an FFmpeg filter's name and its arguments.
_Step = Callable[[av.VideoFrame], av.VideoFrame]

# It changes only the matrix. The scaler would go by way of RGB for that, which takes ten times as long.
_BT709_TO_BT601: _Filter = ("colorspace", "iall=bt709:all=bt709:space=smpte170m:range=tv:fast=1")


def is_much_larger(size: tuple[int, int], short_side: int) -> bool:
    """Returns whether frames of this width and height lose all fine detail when scaled to a short side."""
    return min(size) >= _LARGE_RATIO * short_side


def _compute_stored_size(width: int, height: int, short_side: int) -> tuple[int, int]:
    """Returns the width and the height of the stored frames, which are even and never enlarged."""
    scale = min(1.0, short_side / min(width, height), _MAX_ASPECT * short_side / max(width, height))
    return _scale_to_even(width, height, scale)


def _scale_to_even(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(2, round(width * scale / 2) * 2), max(2, round(height * scale / 2) * 2)


class FrameNormalizer:
    """Converts each frame to upright SDR in BT.601 YUV 4:2:0, with square pixels.

    Args:
        first: The first frame, which fixes the size.
        pixel_aspect: The width of a pixel divided by its height.
        short_side: The largest short side of the converted frames, in pixels.
        decode_again: A function that yields all the source's frames anew. It is called only for deep grey and
            the like, whose range is measured over the whole video.

    Attributes:
        display_size: The width and the height at which a player shows the source.
        output_size: The width and the height of the converted frames.
    """

    def __init__(
        self,
        first: av.VideoFrame,
        pixel_aspect: Fraction,
        short_side: int,
        decode_again: Callable[[], Iterable[av.VideoFrame]],
    ) -> None:
        self._pixel_aspect = pixel_aspect
        self._decode_again = decode_again
        self._orientation = read_orientation(first)
        self.display_size = self._compute_display_size(first)
        self.output_size = _compute_stored_size(*self.display_size, short_side)
        self._steps: list[_Step] = []
        self._steps_input: tuple[object, ...] = ()
        self._level_steps: dict[str, list[_Step]] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Converts the next frame, in the orientation that it states or inherits."""
        self.follow_orientation(frame)
        return self.convert(frame)

    def follow_orientation(self, frame: av.VideoFrame) -> None:
        """Takes note of the next frame's orientation, which later frames may inherit."""
        self._orientation = read_orientation(frame, self._orientation)

    def copy(self, decode_again: Callable[[], Iterable[av.VideoFrame]] | None = None) -> Self:
        """Returns a normalizer with the same size and orientation, for use in another thread or call."""
        other = copy(self)
        other._decode_again = decode_again or self._decode_again
        other._steps, other._steps_input = [], ()
        return other

    def convert(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Converts a frame in the latest orientation. The steps are chosen anew for a new kind of frame."""
        layout = (frame.width, frame.height, frame.format.name, frame.interlaced_frame, self._orientation)
        tags = (frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries)
        if (layout, tags) != self._steps_input:
            self._steps = self._build_steps(frame)
            self._steps_input = (layout, tags)
        for step in self._steps:
            frame = step(frame)
        return frame

    def _compute_display_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = max(1, round(frame.width * self._pixel_aspect))
        return (frame.height, width) if self._orientation.transpose else (width, frame.height)

    def _build_steps(self, frame: av.VideoFrame) -> list[_Step]:
        space = read_colour_space(frame)
        steps = self._get_level_steps(frame) if may_hold_raw_levels(frame) else []
        if space.is_ordinary and space.matrix is Matrix.BT709 and is_yuv(frame):
            return [
                FilterChain([*self._list_filters(frame, "bt709", "yuv420p"), _BT709_TO_BT601], space.matrix)
            ]
        if space.is_ordinary:
            if not self._is_in_stored_form(frame):
                steps = [*steps, FilterChain(self._list_filters(frame, "bt601", "yuv420p"), space.matrix)]
            return steps

        from vclcli.media.colour import convert_to_sdr

        # Colours are converted after scaling, where it is cheap. A matrix that the scaler lacks is passed off
        # as the one that it is asked for, so that it leaves the planes as they are.
        matrix = space.matrix if space.has_swscale_matrix else Matrix.BT2020
        to_stored: list[_Filter] = [
            ("scale", f"{_SCALE_FLAGS}:out_color_matrix=bt601"),
            ("format", "yuv420p"),
        ]
        return [
            *steps,
            FilterChain(self._list_filters(frame, "bt2020", "yuv444p16le"), matrix),
            partial(convert_to_sdr, space=space),
            FilterChain(to_stored, matrix),
        ]

    def _is_in_stored_form(self, frame: av.VideoFrame) -> bool:
        """Returns whether a frame of BT.601 needs no conversion, as in data sets that were made small."""
        return (
            (frame.width, frame.height) == self.output_size
            and (frame.format.name, self._orientation) == ("yuv420p", UPRIGHT)
            and frame.colorspace in (UNSPECIFIED, Matrix.BT470BG, Matrix.SMPTE170M)
            and frame.color_range != ColorRange.JPEG
            and not frame.interlaced_frame
        )

    def _get_level_steps(self, frame: av.VideoFrame) -> list[_Step]:
        """Returns the step that spreads the levels of frames in this pixel format, if they need one."""
        from vclcli.media.levels import measure_level_range, spread_levels

        name = frame.format.name
        if name not in self._level_steps:
            found = measure_level_range(each for each in self._decode_again() if each.format.name == name)
            self._level_steps[name] = [partial(spread_levels, level_range=found)] if found else []
        return self._level_steps[name]

    def _list_filters(self, frame: av.VideoFrame, matrix: str, pixel_format: str) -> list[_Filter]:
        """Returns the filters that make a frame upright at the output size, in this matrix and format."""
        output_width, output_height = width, height = self.output_size
        own_width, own_height = self._compute_display_size(frame)
        # A portrait frame in a landscape video, or the reverse, gets black bars and is not stretched.
        needs_bars = (own_width - own_height) * (width - height) < 0
        if needs_bars:
            width, height = _scale_to_even(own_width, own_height, min(width / own_width, height / own_height))
        if self._orientation.transpose:  # Scaling comes before the transposition.
            width, height = height, width

        filters: list[_Filter] = []
        if frame.interlaced_frame:
            filters.append(("field", "top"))  # The two fields were filmed at different times, so one is kept.
        if is_yuv(frame) and is_much_larger((frame.width, frame.height), min(width, height)):
            # Averaging down to twice the size first gives nearly the same picture in under half the time.
            # FFmpeg's scaler is fastest with 16 bits, which also keep the averages exact.
            filters += [("scale", f"{2 * width}:{2 * height}:flags=area"), ("format", "yuv420p16le")]
        filters += [
            ("scale", f"{width}:{height}:{_SCALE_FLAGS}:out_color_matrix={matrix}"),
            ("format", pixel_format),
            *_list_orientation_filters(self._orientation),
        ]
        if needs_bars:
            filters.append(("pad", f"{output_width}:{output_height}:-1:-1"))
        return filters


def _list_orientation_filters(orientation: Orientation) -> list[_Filter]:
    filters: list[_Filter] = [("transpose", "cclock_flip"), ("hflip", None), ("vflip", None)]
    return [each for each, is_needed in zip(filters, orientation, strict=True) if is_needed]


class FilterChain:
    """Runs frames of one kind through FFmpeg filters, which take YUV frames to have `matrix`."""

    def __init__(self, filters: list[_Filter], matrix: Matrix) -> None:
        self._filters = filters
        self._matrix = matrix
        self._colorspace = UNSPECIFIED
        self._graph: Graph | None = None

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self._graph is None:
            self._colorspace = self._matrix if is_yuv(frame) else UNSPECIFIED
            self._graph = self._build_graph(frame)
        # The scaler refuses a frame with a tag that it does not know, even if it need not convert it. The
        # tags are put back because a frame may come again, in place of a lost one.
        tags = frame.colorspace, frame.color_trc, frame.color_primaries
        frame.colorspace, frame.color_trc, frame.color_primaries = self._colorspace, UNSPECIFIED, UNSPECIFIED
        self._graph.vpush(frame)
        frame.colorspace, frame.color_trc, frame.color_primaries = tags
        return self._graph.vpull()

    def _build_graph(self, frame: av.VideoFrame) -> Graph:
        source = (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000:"
            f"colorspace={self._colorspace:d}:range={frame.color_range}"
        )
        graph = Graph()
        graph.threads = 1
        filters = [("buffer", source), *self._filters, ("buffersink", None)]
        graph.link_nodes(*(graph.add(name, arguments) for name, arguments in filters)).configure()
        return graph
