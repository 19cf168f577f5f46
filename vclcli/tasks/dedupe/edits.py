"""Tells which of two matching videos is the better copy, and what was done to the other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, grey_opening

from vclcli.data.store.prepared import PreparedData
from vclcli.inference.search.knn import Vectors
from vclcli.tasks.dedupe.align import pair_matching_frames
from vclcli.tasks.dedupe.bars import Box
from vclcli.tasks.dedupe.geometry import INNER, WHOLE, weigh_pixels
from vclcli.tasks.dedupe.matching import Match
from vclcli.tasks.dedupe.signature import (
    INSPECTED_SHORT_SIDE,
    Signature,
    SignatureFile,
    Times,
    to_grey,
    to_source_times,
)
from vclcli.tasks.dedupe.timing import WINDOW_STEPS, Videos

_NUM_INSPECTED_FRAMES = 12
# Smaller differences than these are errors of measurement.
_MIN_WHOLE_AREA = 0.93
_MAX_AREA_RATIO = 0.88
_MIN_TRIMMED_SECONDS = 0.3
_MAX_GREY_CHROMA = 1.0
_MIN_LOGO_CONTRAST = 14.0
_MIN_LOGO_PROMINENCE = 8  # A logo's error is at least this many times the median error of the picture.
_REPEAT_RATIO = 0.5  # A frame is a repeat if it changes by less than this fraction of what its neighbours do.
_MIN_REPEAT_EXCESS = 0.3
_CLEAR_GAIN = 0.05  # These are relative differences of sharpness.
_SLIGHT_GAIN = 0.02


class Traits(NamedTuple):
    """What one of two matching videos has, or lacks, beside the other.

    Attributes:
        losses: Whether it is trimmed, cropped, grey, covered by a logo, and letterboxed, under those names.
        repeats: The share of its frames that repeat the previous one.
        sharpness: The energy of its gradients, relative to its contrast, in the shared picture.
        pixels: The number of the source's pixels in the shared picture.
    """

    losses: dict[str, bool]
    repeats: float
    sharpness: float
    pixels: float


class Verdict(NamedTuple):
    """A match, with its videos told apart.

    Attributes:
        match: The match.
        better: The row of the better video.
        traits: The traits of the video in each of the two rows.
    """

    match: Match
    better: int
    traits: dict[int, Traits]

    @property
    def worse(self) -> int:
        """The row of the other video."""
        return self.match.get_partner(self.better)

    @property
    def changes(self) -> tuple[str, ...]:
        """The ways in which the worse video differs from the better, apart from its speed."""
        better, worse = self.traits[self.better], self.traits[self.worse]
        changes = worse.losses | {
            "mirrored": self.match.alignment.geometry.mirrored,
            "smaller": worse.pixels < _MAX_AREA_RATIO * better.pixels,
        }
        return tuple(name for name, applies in changes.items() if applies)


def judge_match(data: PreparedData, signatures: Sequence[SignatureFile], match: Match) -> Verdict:
    """Prefers the fuller video, then the less edited, then the sharper, and then the earlier row."""
    rows = (match.first, match.second)
    geometry, line, span, _, time = match.alignment
    videos = Videos(*(signatures[row].open() for row in rows))
    pairs = pair_matching_frames(videos, geometry, line, span, time)
    picked = np.linspace(0, len(pairs.first) - 1, _NUM_INSPECTED_FRAMES).round().astype(int)
    times = (pairs.first_times[picked], pairs.second_times[picked])
    is_whole = min(map(_measure_area, geometry.boxes)) > _MIN_WHOLE_AREA
    boxes = (WHOLE, WHOLE) if is_whole else geometry.boxes
    looks = [
        _inspect(data, row, signatures[row].picture, boxes[side], times[side])
        for side, row in enumerate(rows)
    ]
    lengths = (videos.first.seconds, videos.second.seconds / line.slope)
    shared_areas = [_measure_area(box) for box in boxes]
    picture_areas = [_measure_area(signatures[row].picture) for row in rows]
    logo_side = _find_logo(pairs.first, pairs.second)

    traits = {}
    for own, other in ((0, 1), (1, 0)):
        losses = {
            "trimmed": lengths[own] < lengths[other] - _MIN_TRIMMED_SECONDS - 2 * videos.interval,
            "cropped": shared_areas[other] < _MAX_AREA_RATIO * shared_areas[own],
            "grey": looks[own].chroma < _MAX_GREY_CHROMA < looks[other].chroma - 2 * looks[own].chroma,
            "logo": logo_side == own,
            "letterboxed": picture_areas[own] < _MAX_AREA_RATIO * picture_areas[other],
        }
        repeats = _measure_repeats(videos[own], match.map_time(match.first, time) if own else time)
        traits[rows[own]] = Traits(losses, repeats, looks[own].sharpness, looks[own].pixels)
    low, high = sorted(rows)
    is_high_better = _is_better(traits[high], traits[low], match.get_speed(high))
    return Verdict(match, high if is_high_better else low, traits)


def _is_better(one: Traits, other: Traits, speed: float) -> bool:
    """Compares two videos, of which the first plays `speed` times as fast as the other."""
    if one.losses != other.losses:
        return list(one.losses.values()) < list(other.losses.values())
    sharpness_gain = abs(one.sharpness - other.sharpness) / (min(one.sharpness, other.sharpness) + 1)
    # The store's frames are too small to show all that a larger source has, but they expose an enlarged one.
    fewer_pixels, more_pixels = sorted((one.pixels, other.pixels))
    if sharpness_gain < _CLEAR_GAIN and fewer_pixels < _MAX_AREA_RATIO * more_pixels:
        return one.pixels > other.pixels
    if speed != 1 and sharpness_gain < _SLIGHT_GAIN:
        # Slowing a video down repeats frames. Without such repeats, the faster video has dropped some.
        faster, slower = (one, other) if speed > 1 else (other, one)
        was_slowed = slower.repeats - faster.repeats > _MIN_REPEAT_EXCESS * (1 - min(speed, 1 / speed))
        return was_slowed == (speed > 1)
    return one.sharpness > other.sharpness  # Each encoding blurs a little.


class _Look(NamedTuple):
    chroma: float
    sharpness: float
    pixels: float


def _inspect(data: PreparedData, row: int, picture: Box, shared: Box, times: Times) -> _Look:
    """Measures the shared part of a row's picture in the store, at some times of its signature."""
    with data.store.open(data.entry_keys[row]) as video:
        source = video.header.source
        timestamps = to_source_times(video, data.manifest["start"][row], times)
        rgb = video.read_frames(timestamps, INSPECTED_SHORT_SIDE)
    grey = to_grey(rgb)
    _, height, width = grey.shape
    left, right = np.interp(shared[::2], (0, 1), picture[::2]).tolist()
    top, bottom = np.interp(shared[1::2], (0, 1), picture[1::2]).tolist()
    weights = weigh_pixels((left, top, right, bottom), height, width) / len(grey)
    # Gradients are taken per side of the shared picture, so that any two sizes can be compared.
    across = np.diff(grey, axis=2, append=grey[:, :, -1:]) * width * (right - left)
    down = np.diff(grey, axis=1, append=grey[:, -1:]) * height * (bottom - top)
    variance = np.sum(weights * np.square(grey - np.sum(weights * grey)))
    return _Look(
        chroma=float(np.sum(weights * np.abs(rgb - grey[:, None]).mean(axis=1))),
        sharpness=float(np.sum(weights * (np.square(across) + np.square(down))) / (variance + 1)),
        pixels=_measure_area((left, top, right, bottom)) * source.width * source.height,
    )


def _measure_area(box: Box) -> float:
    left, top, right, bottom = box
    return abs(right - left) * (bottom - top)


def _measure_repeats(signature: Signature, time: float) -> float:
    """Returns the share of repeated frames around a time."""
    (middle,) = signature.find_frames(np.array([time]))
    frames = signature.frames[max(0, middle - WINDOW_STEPS) : middle + WINDOW_STEPS].astype(np.float32)
    changes = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2))
    is_repeat = changes[1:-1] < _REPEAT_RATIO * np.minimum(changes[:-2], changes[2:])
    return float(is_repeat.sum() / len(frames))


def _find_logo(first: Vectors, second: Vectors) -> int | None:
    """Returns which of two videos (T, H, W) has a logo that the other lacks: 0, 1 or neither."""
    first, second = first[INNER], second[INNER]
    means = [each.mean(axis=0) for each in (first, second)]
    # The contrast is either unchanged, or else given by the quartiles, which a logo hardly moves.
    ranges = [np.ptp(np.percentile(each, (25, 75))) + 1 for each in means]
    differences = [means[0] - gain * means[1] for gain in (1, ranges[0] / ranges[1])]
    errors = min((np.abs(each - np.median(each)) for each in differences), key=np.median)
    errors = grey_opening(errors, size=2)  # A thin line is only an edge that is slightly out of place.
    if errors.max() < max(_MIN_LOGO_CONTRAST, _MIN_LOGO_PROMINENCE * np.median(errors)):
        return None
    # A logo adds edges that stay, and hides motion.
    region = errors > errors.max() / 2
    around = binary_dilation(region)
    edges = [np.hypot(*np.gradient(each))[around].mean() for each in means]
    motion = [each.std(axis=0)[region].mean() for each in (first, second)]
    return int(np.argmax([(edge + 1) / (moved + 1) for edge, moved in zip(edges, motion, strict=True)]))
