"""Chooses the size of a reel, and draws the band that says where each of its moments is from."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from vclcli.support.reporting import escape_control_chars, format_time_range
from vclcli.tasks.cut.moments import Moment

Size = tuple[int, int]  # It holds a width and a height in pixels.

_MIN_CAPTIONED_WIDTH = 640
_MAX_SHORT_SIDE, _MAX_LONG_SIDE = 1080, 1920
_FONT_FILE = Path(
    matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"
)  # Pillow's own has only Latin.
_FONT_SIZES_IN_WIDTH = 36
_MAX_CHARACTERS = 200  # No more can fit into a line.
_BRIGHT, _DIM = 255, 200
_ELLIPSIS = "\u2026"


def choose_canvas(clips: Iterable[tuple[Size, float]], *, captions: bool) -> Size:
    """Returns the even size that most of a reel's time has, given each clip's size and its seconds.

    It is at most full HD, and small footage is enlarged until a caption is legible.
    """
    seconds_by_size: dict[Size, float] = defaultdict(float)
    for size, seconds in clips:
        seconds_by_size[size] += seconds
    width, height = max(seconds_by_size, key=seconds_by_size.__getitem__)
    wanted = max(1.0, _MIN_CAPTIONED_WIDTH / width) if captions else 1.0
    scale = min(wanted, _MAX_SHORT_SIDE / min(width, height), _MAX_LONG_SIDE / max(width, height))
    least_width = _MIN_CAPTIONED_WIDTH if captions else 2
    return max(least_width, 2 * round(width * scale / 2)), max(2, 2 * round(height * scale / 2))


def draw_caption(moment: Moment, source_name: str, width: int) -> Image.Image:
    """Returns a grey band of even height: the source and the time, and below them the label and the score."""
    font = ImageFont.truetype(_FONT_FILE, width // _FONT_SIZES_IN_WIDTH)
    margin, line_height = font.size // 2, round(1.4 * font.size)
    score = "" if moment.score is None else f"score {moment.score:.3g}"
    lines = [(source_name, format_time_range(moment.start, moment.end), _DIM), (moment.label, score, _BRIGHT)]
    band = Image.new("L", (width, 2 * (line_height + int(margin))))
    pen = ImageDraw.Draw(band)
    for row, (left, right, level) in enumerate(lines):
        middle = margin + (row + 0.5) * line_height
        room = width - 4 * margin - font.getlength(right)
        pen.text((margin, middle), _shorten(escape_control_chars(left), font, room), level, font, "lm")
        pen.text((width - margin, middle), right, level, font, "rm")
    return band


def _shorten(text: str, font: ImageFont.FreeTypeFont, room: float) -> str:
    """Leaves out the middle of a text that is too wide, since names of recordings differ at either end."""
    if len(text) <= _MAX_CHARACTERS and font.getlength(text) <= room:
        return text
    halves = range(min(len(text), _MAX_CHARACTERS) // 2, 0, -1)
    candidates = (text[:half] + _ELLIPSIS + text[-half:] for half in halves)
    return next((each for each in candidates if font.getlength(each) <= room), _ELLIPSIS)
