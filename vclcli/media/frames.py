"""Every frame of a video, in order, for work that goes by frame numbers."""

from collections.abc import Iterator
from pathlib import Path

from vclcli.media.facts import UnreadableVideo
from vclcli.media.packets import Pixels
from vclcli.media.source import Source
from vclcli.media.upright import Upright
from vclcli.support.errors import VclError
from vclcli.support.report import log

_FOLDER_RATE = 25.0


class Frames:
    """Iterate to get upright RGB pictures (H, W, 3). The attributes are known from the first on."""

    def __init__(self, path: Path, short_side: int) -> None:
        self.path, self._short_side = path, short_side
        self.displayed = (0, 0)  # width and height
        self.rate = _FOLDER_RATE

    def __iter__(self) -> Iterator[Pixels]:
        source, upright = Source(self.path, _FOLDER_RATE, every_frame=True), None
        warned = False
        try:
            for frame in source:
                if source.damaged and not warned:
                    log.warning("%s: it is damaged, so later frames may not match their numbers.", self.path)
                    warned = True
                upright = upright or Upright(frame, source.pixel_aspect, self._short_side)
                self.displayed, self.rate = upright.displayed, source.timeline.rate
                yield upright(frame).to_ndarray(format="rgb24").astype("uint8", copy=False)
        except UnreadableVideo as error:
            raise VclError(f"{self.path}: {error}.") from error
