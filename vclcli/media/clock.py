"""Repairs a source's timestamps, which may be missing, stall, run backwards or start again."""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from statistics import median_low
from typing import NamedTuple

# A timestamp that goes back by this much starts a new recording.
RESET_SECONDS = 1.0
# So does one that goes forward by this much, since the clock was set and no recorder waits so long.
MAX_JUMP_SECONDS = 30 * 24 * 3600.0

# A muxer moves a repeated timestamp on by one tick, which is at most QuickTime's 1/600 of a second.
_MAX_STALLED_STEP = 0.0017
_MIN_STALLED_STEPS = 3  # A shorter stall moves no frame by more than its own interval.
# If more of the timestamps are missing or out of order, as with B-frames in AVI, the nominal rate is used.
_MAX_DISORDERED_FRACTION = 0.05
_MIN_COUNTED_JUMP_SECONDS = 10.0  # Even then, the clock is believed where it jumps this far.
# The nominal rate is also used if a faulty clock never strays further from it than this.
_MAX_JITTER_INTERVALS = 3.5
# This many frames without a time of their own are fitted in between their neighbours, and delay no others.
_MAX_SQUEEZED_FRAMES = 2
# A clock that leaps and is back within this many frames only gave those frames wrong timestamps.
_MAX_STRAY_FRAMES = 25


class FrameTimes(NamedTuple):
    """The times at which a video's frames are shown.

    Attributes:
        times: The time of each frame, in seconds. They start at 0, and rise.
        seconds: The time at which the last frame ends.
        origins: The timestamp that stands for time 0, for each of the recordings that were joined.
    """

    times: "array[float]"
    seconds: float
    origins: list[float]


def compute_tolerance(frame_rate: float) -> float:
    """Returns the seconds for which a frame must be on display in a stretch to count as one of its frames.

    Times are reported in whole milliseconds, so an end that is rounded must not take in another frame.
    """
    return min(0.001, 0.25 / frame_rate)


def is_stalled(step: float, interval: float) -> bool:
    """Returns whether the clock stood still, given its step and the nominal frame interval in seconds."""
    # The ticks are added in the order of decoding, so with B-frames the clock also steps back.
    return abs(step) <= _MAX_STALLED_STEP and abs(step) < interval / 2


def has_stall(timestamps: Iterable[float], interval: float) -> bool:
    """Returns whether rising timestamps stand still for several frames. `interval` is their nominal step."""
    stalls = (is_stalled(later - earlier, interval) for earlier, later in pairwise(timestamps))
    return any(stalled and len(list(run)) >= _MIN_STALLED_STEPS for stalled, run in groupby(stalls))


def starts_recording(step: float) -> bool:
    """Returns whether a step of the clock, in seconds, is the join of two recordings."""
    return step <= -RESET_SECONDS or step >= MAX_JUMP_SECONDS


def compute_frame_times(timestamps: Sequence[float], interval: float, last_duration: float) -> FrameTimes:
    """Gives each frame a time. It is the source's own, unless the frames before it need longer.

    Args:
        timestamps: The timestamp of each frame in the order of decoding, in seconds, or NaN if it has none.
        interval: The nominal time from one frame to the next, in seconds.
        last_duration: The seconds for which the file says that the last frame is shown, or 0.
    """
    anchors = _find_anchors(timestamps, interval)
    has_faults = len(anchors) < len(timestamps)
    if has_faults and (_is_disordered(timestamps, interval) or _follows_nominal_rate(timestamps, interval)):
        times, origins = _count_frames(timestamps, anchors, interval)
        return FrameTimes(times, times[-1] + interval, origins)

    if is_stalled(last_duration, interval):
        last_duration = 0.0
    # The nominal rate of a file with a faulty clock is often wrong too.
    steps = (
        timestamps[second] - timestamps[first] for first, second in pairwise(anchors) if second == first + 1
    )
    interval = median_low(array("d", (step for step in steps if step > 0)) or [interval])
    times, origins = _place_frames(timestamps, anchors, interval)
    return FrameTimes(times, times[-1] + (last_duration or interval), origins)


def _is_disordered(timestamps: Sequence[float], interval: float) -> bool:
    num_missing = sum(map(math.isnan, timestamps))
    steps = (later - earlier for earlier, later in pairwise(timestamps))
    num_backward = sum(-RESET_SECONDS < step < 0 and not is_stalled(step, interval) for step in steps)
    # One step back is a clock that was set, however short the video is.
    return num_missing + max(0, num_backward - 1) > _MAX_DISORDERED_FRACTION * len(timestamps)


def _follows_nominal_rate(timestamps: Sequence[float], interval: float) -> bool:
    """Returns whether the clock only jitters, as it does where a video was converted from AVI."""
    errors = (timestamp - timestamps[0] - index * interval for index, timestamp in enumerate(timestamps))
    return all(abs(error) <= _MAX_JITTER_INTERVALS * interval for error in errors)


def _find_anchors(timestamps: Sequence[float], interval: float) -> "array[int]":
    """Returns the indices of the frames whose timestamps can be believed."""
    anchors = array("q")
    for index, timestamp in enumerate(timestamps):
        if math.isnan(timestamp):
            continue
        if anchors:
            step = timestamp - timestamps[anchors[-1]]
            if is_stalled(timestamp - timestamps[index - 1], interval) or -RESET_SECONDS < step <= 0:
                continue
            if abs(step) >= RESET_SECONDS and _is_stray(timestamps, anchors[-1], index, interval):
                continue
        anchors.append(index)
    return anchors


def _is_stray(timestamps: Sequence[float], anchor: int, index: int, interval: float) -> bool:
    """Returns whether the clock soon leaps back from frame `index`, and carries on from frame `anchor`."""
    for later in range(index + 1, min(anchor + _MAX_STRAY_FRAMES + 2, len(timestamps))):
        elapsed = timestamps[later] - timestamps[anchor]
        carries_on = 0 < elapsed < (later - anchor) * interval + RESET_SECONDS
        is_in_order = timestamps[anchor] < timestamps[index] <= timestamps[later]
        if carries_on and not is_in_order and abs(timestamps[later] - timestamps[later - 1]) >= RESET_SECONDS:
            return True
    return False


def _count_frames(
    timestamps: Sequence[float], anchors: Sequence[int], interval: float
) -> tuple["array[float]", list[float]]:
    """Returns times that are `interval` apart except at long jumps, and the origin of each recording."""
    times = array("d")
    origins = [timestamps[anchors[0]] - anchors[0] * interval] if anchors else []
    jumped = 0.0
    for previous, anchor in pairwise(anchors):
        times.extend(jumped + index * interval for index in range(len(times), anchor))
        step = timestamps[anchor] - timestamps[previous]
        if starts_recording(step):
            origins.append(timestamps[anchor] - jumped - anchor * interval)
        elif step - (anchor - previous) * interval > _MIN_COUNTED_JUMP_SECONDS:
            jumped = max(jumped, timestamps[anchor] - origins[-1] - anchor * interval)
    times.extend(jumped + index * interval for index in range(len(times), len(timestamps)))
    return times, origins


def _place_frames(
    timestamps: Sequence[float], anchors: Sequence[int], interval: float
) -> tuple["array[float]", list[float]]:
    """Returns the time of each frame, and the origin of each recording. `interval` is the usual step."""
    times = array("d", (index * interval for index in range(anchors[0] + 1)))
    origins = [timestamps[anchors[0]] - times[-1]]
    for previous, anchor in pairwise(anchors):
        count = anchor - previous
        step = timestamps[anchor] - timestamps[previous]
        start = times[-1]
        if starts_recording(step):
            step = count * interval
            origins.append(timestamps[anchor] - start - step)
        # After a stall, the frames run behind the clock until a pause lets them catch up.
        end = max(timestamps[anchor] - origins[-1], start + _compute_needed_seconds(step, count, interval))
        if count > 1:
            spacing = (end - start) / count if end - start < 2 * count * interval else interval
            times.extend(start + number * spacing for number in range(1, count))
        times.append(end)
    start = times[-1]
    times.extend(start + number * interval for number in range(1, len(timestamps) - anchors[-1]))
    return times, origins


def _compute_needed_seconds(step: float, count: int, interval: float) -> float:
    """Returns the least time to give `count` frames, for which the clock moved on by `step` seconds."""
    usual = count * interval
    if step > 1.5 * usual:
        return usual
    if step < usual / 2 and count > _MAX_SQUEEZED_FRAMES + 1:
        return usual
    return step
