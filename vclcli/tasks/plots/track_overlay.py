"""Renders tracks as a video: 2D boxes and trails over the frames, or 3D boxes in a bird's-eye view."""

import colorsys
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vclcli.media.packets import UInt8Array
from vclcli.media.write import write_mp4
from vclcli.support.reporting import escape_control_chars, progress_bar
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray, box3d_corners
from vclcli.tracking.io.frames import Frame
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.sequence import DetectionSequence

_FRAME_SHORT_SIDE = 720
_CANVAS_SIZE = 720  # This is the longer side, in pixels, of a video that is not drawn over frames.
_MIN_CANVAS_SIZE = 64
_DEFAULT_FRAME_RATE = 25
_LIDAR_FRAME_RATE = 10
_TRAIL_FRAMES = 30
_MAX_LABEL_LENGTH = 20
_MAX_COORDINATE = 1e4  # Coordinates are clipped to this many pixels before Pillow draws them.
_HUE_STEP = 0.618  # Steps of the golden ratio keep the hues of neighbouring ids far apart.

_PIXELS_PER_METRE = 10
_CAMERA_POSITION = np.array([_CANVAS_SIZE / 2, _CANVAS_SIZE - 40])
_RANGE_RINGS_METRES = (20, 40, 60)

_BACKGROUND_COLOUR = (22, 24, 28)
_RING_COLOUR = (90, 96, 106)
_POINT_COLOUR = (170, 176, 186)
_FONT = ImageFont.load_default(14)


def draw_tracks(path: Path, tracks: BoxTable, inputs: SequenceInputs) -> None:
    """Writes an MP4 file that shows the tracks of a sequence with at least one detection."""
    frames = _draw_from_above(tracks, inputs) if tracks.is_3d else _draw_over_frames(tracks, inputs)
    first_frame = next(frames)  # A video's frame rate is known only once a frame has been read.
    frame_rate: float = _DEFAULT_FRAME_RATE
    if tracks.is_3d:
        frame_rate = _LIDAR_FRAME_RATE
    elif inputs.frame_source:
        frame_rate = inputs.frame_source.frame_rate
    all_frames = _show_progress(chain([first_frame], frames), len(inputs.sequence.frames))
    write_mp4(path, all_frames, max(1, round(frame_rate)))


def _show_progress(frames: Iterator[UInt8Array], num_frames: int) -> Iterator[UInt8Array]:
    with progress_bar("Drawing") as show:
        for count, frame in enumerate(frames, start=1):
            yield frame
            show(min(1, count / num_frames), f"frame {count:,}")


class _Trails:
    """Keeps each track's recent boxes in world coordinates, so that trails stay put as the camera moves."""

    def __init__(self, tracks: BoxTable, sequence: DetectionSequence) -> None:
        self._tracks = tracks
        self._sequence = sequence
        self._states: dict[int, deque[FloatArray]] = defaultdict(lambda: deque(maxlen=_TRAIL_FRAMES))

    def advance_to(self, frame: int) -> Iterator[tuple[int, str, FloatArray]]:
        """Yields each track's id, label and recent boxes in this frame's coordinates, the newest last."""
        current = self._tracks[self._tracks.frame_slice(frame)]
        pose = self._sequence.pose_at(frame)
        states = current.space.to_states(current.coordinates, pose)
        for track_id, label, state in zip(current.ids.tolist(), current.labels, states, strict=True):
            self._states[track_id].append(state)
            yield track_id, label, current.space.to_boxes(np.array(self._states[track_id]), pose)


def _draw_over_frames(tracks: BoxTable, inputs: SequenceInputs) -> Iterator[UInt8Array]:
    if inputs.frame_source:
        backgrounds = inputs.frame_source.read(_FRAME_SHORT_SIDE, inputs.detections, all_frames=True)
    else:
        backgrounds = _iter_blank_frames(inputs.detections, inputs.sequence.frames)
    trails = _Trails(tracks, inputs.sequence)
    for frame, pixels, scale in backgrounds:
        image = Image.fromarray(pixels)
        pen = ImageDraw.Draw(image)
        for track_id, label, recent_boxes in trails.advance_to(frame):
            boxes = recent_boxes * scale
            bottom_centres = np.column_stack([boxes[:, ::2].mean(axis=1), boxes[:, 3]])
            left, top, right, bottom = boxes[-1]
            corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
            _draw_line(pen, bottom_centres, track_id)
            _draw_outline(pen, corners, track_id)
            # The caption sits just above the box, but stays inside the image.
            _draw_caption(pen, np.array([max(left, 0), max(top - 3, 16)]), track_id, label)
        yield np.asarray(image)


def _iter_blank_frames(detections: BoxTable, frames: range) -> Iterator[Frame]:
    """Yields what `FrameSource.read` would, for a blank canvas that holds all detections."""
    extent = detections.box2d[:, 2:].max(axis=0).clip(1e-6)
    scale = _CANVAS_SIZE / extent.max()
    width, height = ((extent * scale).clip(_MIN_CANVAS_SIZE) // 2 * 2).astype(
        int
    )  # The codec needs even sizes.
    for frame in frames:
        yield Frame(frame, np.full((height, width, 3), _BACKGROUND_COLOUR, np.uint8), np.full(4, scale))


def _draw_from_above(tracks: BoxTable, inputs: SequenceInputs) -> Iterator[UInt8Array]:
    trails = _Trails(tracks, inputs.sequence)
    for frame in inputs.sequence.frames:
        image = _draw_scan(inputs.read_scan(frame))
        pen = ImageDraw.Draw(image)
        _draw_camera_and_rings(pen)
        pen.text((10, 8), f"frame {frame}", "white", _FONT)
        for track_id, label, boxes in trails.advance_to(frame):
            footprint = _project_from_above(box3d_corners(boxes[-1:])[0, :4])
            _draw_line(pen, _project_from_above(boxes[:, 3:6]), track_id)
            _draw_outline(pen, footprint, track_id)
            beside_box = np.array([footprint[:, 0].max() + 4, footprint[:, 1].mean() + 7])
            _draw_caption(pen, beside_box, track_id, label)
        yield np.asarray(image)


def _project_from_above(points: FloatArray) -> FloatArray:
    """Returns the pixels (N, 2) of points in camera coordinates (N, 3). Ahead is up."""
    return np.asarray(_CAMERA_POSITION + points[:, ::2] * [_PIXELS_PER_METRE, -_PIXELS_PER_METRE])


def _draw_scan(scan: FloatArray | None) -> Image.Image:
    canvas = np.full((_CANVAS_SIZE, _CANVAS_SIZE, 3), _BACKGROUND_COLOUR, np.uint8)
    if scan is not None:
        pixels = _project_from_above(scan).clip(-1, _CANVAS_SIZE).astype(int)
        x, y = pixels[((pixels >= 0) & (pixels < _CANVAS_SIZE)).all(axis=1)].T
        canvas[y, x] = _POINT_COLOUR
    return Image.fromarray(canvas)


def _draw_camera_and_rings(pen: ImageDraw.ImageDraw) -> None:
    x, y = _CAMERA_POSITION.tolist()
    for metres in _RANGE_RINGS_METRES:
        radius = metres * _PIXELS_PER_METRE
        pen.circle((x, y), radius, outline=_RING_COLOUR)
        pen.text((x + 4, y - radius), f"{metres} m", _RING_COLOUR, _FONT, "lb")
    pen.regular_polygon((x, y, 10), n_sides=3, fill="white")


def _track_colour(track_id: int) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb(track_id * _HUE_STEP % 1, 0.7, 1)
    return tuple(round(255 * channel) for channel in rgb)


def _draw_line(pen: ImageDraw.ImageDraw, points: FloatArray, track_id: int) -> None:
    coordinates = points.clip(-_MAX_COORDINATE, _MAX_COORDINATE).ravel().tolist()
    pen.line(coordinates, _track_colour(track_id), width=2, joint="curve")


def _draw_outline(pen: ImageDraw.ImageDraw, corners: FloatArray, track_id: int) -> None:
    _draw_line(pen, np.concatenate([corners, corners[:1]]), track_id)


def _draw_caption(pen: ImageDraw.ImageDraw, bottom_left: FloatArray, track_id: int, label: str) -> None:
    if label.isdecimal():  # Two numbers side by side would be read as one.
        label = f"class {label}"
    text = f"{track_id} {escape_control_chars(label)[:_MAX_LABEL_LENGTH]}".strip()
    position = bottom_left.clip(-_MAX_COORDINATE, _MAX_COORDINATE).tolist()
    pen.text(position, text, _track_colour(track_id), _FONT, "lb", stroke_width=2, stroke_fill="black")
