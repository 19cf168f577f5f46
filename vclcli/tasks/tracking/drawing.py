"""Films of tracks: boxes and trails over the pictures, or the street from above."""

import colorsys
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vclcli.media.packets import Pixels
from vclcli.media.write import write_mp4
from vclcli.support.report import printable, progress
from vclcli.tasks.tracking.association.spaces import PICTURE, Reals, corners
from vclcli.tasks.tracking.footage import Footage
from vclcli.tasks.tracking.inputs import Inputs
from vclcli.tasks.tracking.table import Boxes

_SHORT_SIDE, _TRAIL = 720, 30
_SIDE, _PIXELS_A_METRE, _LIDAR_RATE, _USUAL_RATE = 720, 10, 10, 25
_CAMERA = np.array([_SIDE / 2, _SIDE - 40])
_DARK, _FAINT = (22, 24, 28), (90, 96, 106)
_FONT = ImageFont.load_default(14)


def draw_tracks(path: Path, tracks: Boxes, given: Inputs) -> None:
    flat = tracks.space is PICTURE
    frames = _over_pictures(tracks, given) if flat else _from_above(tracks, given)
    first = next(frames)  # the pictures tell their rate only now
    rate = (given.pictures.rate if given.pictures else _USUAL_RATE) if flat else _LIDAR_RATE

    def counted() -> Iterator[Pixels]:
        with progress("Drawing") as show:
            for number, frame in enumerate(chain([first], frames), 1):
                yield frame
                show(min(1, number / given.footage.detections.length), f"frame {number:,}")

    write_mp4(path, counted(), max(1, round(rate)))


def _colour(track: int) -> tuple[int, ...]:
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(track * 0.618 % 1, 0.7, 1))


def _name(pen: ImageDraw.ImageDraw, place: Reals, track: int, label: str) -> None:
    text = f"{track} {printable(label)[:20]}".strip()
    pen.text(
        place.clip(-1e4, 1e4).tolist(), text, _colour(track), _FONT, "lb", stroke_width=2, stroke_fill="black"
    )


def _line(pen: ImageDraw.ImageDraw, points: Reals, colour: tuple[int, ...]) -> None:
    pen.line(points.clip(-1e4, 1e4).ravel().tolist(), colour, 2, "curve")


def _with_trails(
    tracks: Boxes, footage: Footage, frame: int, trails: dict[int, deque[Reals]]
) -> Iterator[tuple[int, str, Reals]]:
    """Each track of the frame, with its recent boxes as the camera would see them now, the newest last."""
    now, pose = tracks[tracks.rows_of(frame)], footage.pose(frame)
    for track, label, state in zip(
        now.ids.tolist(), now.labels, now.space.states(now.tracked, pose), strict=True
    ):
        trails[track].append(state)
        yield track, label, now.space.boxes(np.array(trails[track]), pose)


def _over_pictures(tracks: Boxes, given: Inputs) -> Iterator[Pixels]:
    found, trails = given.footage.detections, defaultdict[int, deque[Reals]](lambda: deque(maxlen=_TRAIL))
    for frame, pixels, scale in (
        given.pictures.read(_SHORT_SIDE, found, whole=True) if given.pictures else _blank(found)
    ):
        picture = Image.fromarray(pixels)
        pen = ImageDraw.Draw(picture)
        for track, label, boxes in _with_trails(tracks, given.footage, frame, trails):
            boxes = boxes * scale
            _line(pen, np.column_stack([boxes[:, ::2].mean(axis=1), boxes[:, 3]]), _colour(track))
            _line(pen, boxes[-1, [0, 1, 2, 1, 2, 3, 0, 3, 0, 1]], _colour(track))
            _name(pen, np.maximum(boxes[-1, :2] - [0, 3], [0, 16]), track, label)
        yield np.asarray(picture)


def _blank(found: Boxes) -> Iterator[tuple[int, Pixels, Reals]]:
    extent = found.flat[:, 2:].max(axis=0).clip(1e-6)
    scale = _SIDE / extent.max()
    width, height = ((extent * scale).clip(64) // 2 * 2).astype(int)
    return (
        (frame, np.full((height, width, 3), _DARK, np.uint8), np.full(4, scale))
        for frame in range(found.length)
    )


def _from_above(tracks: Boxes, given: Inputs) -> Iterator[Pixels]:
    def placed(points: Reals) -> Reals:
        return np.asarray(_CAMERA + points[:, ::2] * [_PIXELS_A_METRE, -_PIXELS_A_METRE])

    trails = defaultdict[int, deque[Reals]](lambda: deque(maxlen=_TRAIL))
    for frame in range(given.footage.detections.length):
        canvas = np.full((_SIDE, _SIDE, 3), _DARK, np.uint8)
        if (scan := given.scan(frame)) is not None:
            dots = placed(scan).clip(-1, _SIDE).astype(int)
            canvas[tuple(dots[((dots >= 0) & (dots < _SIDE)).all(axis=1)].T[::-1])] = (170, 176, 186)
        picture = Image.fromarray(canvas)
        pen = ImageDraw.Draw(picture)
        for metres in (20, 40, 60):
            pen.circle(_CAMERA.tolist(), metres * _PIXELS_A_METRE, outline=_FAINT)
            pen.text((_CAMERA - [-4, metres * _PIXELS_A_METRE]).tolist(), f"{metres} m", _FAINT, _FONT, "lb")
        pen.regular_polygon((*_CAMERA.tolist(), 10), 3, fill="white")
        pen.text((10, 8), f"frame {frame}", "white", _FONT)
        for track, label, boxes in _with_trails(tracks, given.footage, frame, trails):
            outline = placed(corners(boxes[-1:])[0, :4])
            _line(pen, placed(boxes[:, 3:6]), _colour(track))
            _line(pen, outline[[0, 1, 2, 3, 0]], _colour(track))
            _name(pen, np.array([outline[:, 0].max() + 4, outline[:, 1].mean() + 7]), track, label)
        yield np.asarray(picture)
