"""Writes video files."""

from collections.abc import Iterable
from pathlib import Path

import av

from vclcli.media.packets import Pixels
from vclcli.support.files import atomic_write


def write_mp4(path: Path, frames: Iterable[Pixels], rate: int) -> None:
    """Encode RGB frames (H, W, 3), of even size, as H.264."""
    with atomic_write(path, sync=False) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.thread_count = 1
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
        container.mux(stream.encode(None))
