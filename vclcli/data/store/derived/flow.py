"""Computes optical flow, and stores it as a video so that it is read like one.

The flow comes from OpenCV's DIS (Kroeger et al. 2016, https://arxiv.org/abs/1603.03590). The red channel
holds the horizontal displacement, and the green channel the vertical one.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.derived.files import ensure_derived_files
from vclcli.data.store.entries import ENTRY_SUFFIX, Entry
from vclcli.data.store.entry_format import write_entry_footer
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample
from vclcli.media.encoder import KEYFRAME_INTERVAL
from vclcli.media.packets import UInt8Array
from vclcli.media.transcode import encode_frames
from vclcli.support.opencv import import_opencv

FLOW_FORMAT = 1
_MAX_DISPLACEMENT = 0.5  # This is the longest that can be stored, as a fraction of the short side.
_MIN_SHORT_SIDE = 64  # Flow is computed at this size, in pixels, even if it is read at a smaller one.
_MIN_SIDE = 32  # A video that is stored smaller than this is enlarged for DIS.
_HALF_RESOLUTION_FROM = 128  # From this short side on, DIS stops at half the resolution.
_FRAMES_PER_READ = 64


def build_flow_samples(samples: Sequence[Sample], fps: float, short_side: int) -> list[Sample]:
    """Returns the same samples, showing the flow from each frame to the one `1 / fps` seconds later.

    Flow that has not been computed at this frame rate and size is computed first.
    """
    short_side = max(short_side, _MIN_SHORT_SIDE)
    flow_entries = ensure_derived_files(
        (sample.entry for sample in samples),
        suffix=f"flow{FLOW_FORMAT}-{fps:g}-{short_side}{ENTRY_SUFFIX}",
        title="Optical flow",
        write=partial(_write_flow, fps, short_side),
    )
    return [sample._replace(entry=flow_entries[sample.entry]) for sample in samples]


def is_flow_sample(sample: Sample) -> bool:
    """Returns whether a sample came from `build_flow_samples`."""
    return ".flow" in sample.entry.name


def dequantize_flow(codes: Any) -> Any:
    """Converts an array or a tensor of stored values in [0, 1] to fractions of the short side."""
    signed = 2 * codes - 1
    return signed * abs(signed) * _MAX_DISPLACEMENT


def _quantize_flow(flow: NDArray[np.float32]) -> UInt8Array:
    """Converts flow (H, W, 2) to RGB (H, W, 3). The square root gives small motions most of the levels."""
    signed = np.copysign(np.sqrt(np.abs(flow) / _MAX_DISPLACEMENT), flow)
    codes = np.full((*flow.shape[:2], 3), 128, np.uint8)
    codes[..., :2] = (127.5 * (1 + signed)).round().clip(0, 255)
    return codes


def _write_flow(fps: float, short_side: int, entry: Entry, file: IO[bytes]) -> None:
    with StoredVideo(entry) as video:
        # H.264 needs even sides.
        height, width = (max(_MIN_SIDE, side + side % 2) for side in video.get_frame_shape(short_side))
        # Each stretch of pictures has a flow of its own, since nothing moves across a gap.
        stretches = [
            start + np.arange(max(1, math.ceil((end - start) * fps))) / fps
            for start, end in video.header.stretches
        ]
        times = np.concatenate(stretches)
        frames = (
            _quantize_flow(flow) for each in stretches for flow in _iter_flow(video, each, height, width)
        )
        offsets = array("Q", [0])
        for packet in encode_frames(frames, width, height):
            offsets.append(offsets[-1] + file.write(packet))
        # The header keeps the video's size, so that the video and its flow are read at exactly the same one.
        header = replace(
            video.header,
            frames=len(times),
            keyframe_interval=KEYFRAME_INTERVAL,
            table_offset=offsets[-1],
            sound_samples=0,
            text_bytes=0,
        )
        write_entry_footer(file, offsets, array("d", times), header)


def _iter_flow(
    video: StoredVideo, times: NDArray[np.float64], height: int, width: int
) -> Iterator[NDArray[np.float32]]:
    """Yields the flow (H, W, 2) at each time. The last frame has no successor, and repeats the one before."""
    cv2 = import_opencv()
    short_side = min(height, width)
    solver: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    solver.setFinestScale(1 if short_side >= _HALF_RESOLUTION_FROM else 0)
    previous = None
    flow = np.zeros((height, width, 2), np.float32)
    for first in range(0, len(times), _FRAMES_PER_READ):
        chunk_times = times[first : first + _FRAMES_PER_READ]
        frames = np.empty((len(chunk_times), height, width, 3), np.uint8)
        video.read_frames_into(chunk_times, frames.transpose(0, 3, 1, 2))
        for frame in frames:
            grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
            if previous is not None:
                flow = solver.calc(previous, grey, None) / short_side
                yield flow
            previous = grey
    yield flow
