"""Follows a source's clock while it is decoded, and decides which frames to keep."""

import math
from array import array

from vclcli.media.clock import FrameTimes, compute_frame_times, is_stalled, starts_recording

# A frame within this many seconds of the last kept one is dropped. Thus 30 and 36 fps stay whole, and 50 and
# 60 fps are halved.
MIN_FRAME_INTERVAL = 0.027


class Timeline:
    """Takes the timestamp of every decoded frame in order.

    A frame is kept or dropped at once. It gets its time at the end, when the whole clock is known.

    Attributes:
        fps: The nominal frames per second, which stand in for missing timestamps.
        kept_indices: The numbers of the frames that are kept.
    """

    def __init__(self, rate: float) -> None:
        self.fps = rate
        self._interval = 1 / rate
        self._timestamps = array("d")
        self._latest = math.nan
        self._last_duration = 0.0
        self._since_kept = MIN_FRAME_INTERVAL
        self.kept_indices = array("q")

    @property
    def num_frames(self) -> int:
        """The number of frames that were added, whether or not they are kept."""
        return len(self._timestamps)

    def add(self, timestamp: float = math.nan, duration: float = 0.0) -> bool:
        """Records the next frame's timestamp and duration, in seconds, and returns whether to keep it."""
        self._since_kept += self._advance(timestamp)
        keep = self._since_kept >= MIN_FRAME_INTERVAL
        if keep:
            self._since_kept = 0.0
            self.kept_indices.append(len(self._timestamps))
        self._timestamps.append(timestamp)
        self._last_duration = duration
        return keep

    def _advance(self, timestamp: float) -> float:
        """Returns roughly how many seconds have passed since the previous frame."""
        latest, previous = self._latest, self._timestamps[-1] if self._timestamps else math.nan
        step = timestamp - latest
        is_new_recording = math.isnan(latest) or starts_recording(step)
        if is_new_recording or step > 0:
            self._latest = timestamp
        if is_stalled(timestamp - previous, self._interval):
            return math.inf  # Nothing says how far apart such frames are, so none is dropped.
        if step > 0 and not is_new_recording:
            # A clock that was set back passes its earlier reading by only a part of a frame.
            return max(step, self._interval) if previous < latest else step
        return self._interval

    def measure_clock_seconds(self) -> float:
        """Returns the time from the first timestamp to the end of the latest, as a header counts it."""
        known = array("d", (timestamp for timestamp in self._timestamps if not math.isnan(timestamp)))
        return max(known) - known[0] + self._last_duration if known else 0.0

    def finish(self) -> FrameTimes:
        """Returns the times of the kept frames."""
        return self.select_kept(self.compute_all_times())

    def compute_all_times(self) -> FrameTimes:
        """Returns the times of all frames, whether or not they are kept."""
        return compute_frame_times(self._timestamps, self._interval, self._last_duration)

    def select_kept(self, all_times: FrameTimes) -> FrameTimes:
        """Returns the times of the kept frames, given those of all."""
        return all_times._replace(times=array("d", (all_times.times[index] for index in self.kept_indices)))
