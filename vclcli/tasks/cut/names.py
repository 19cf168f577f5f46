"""Names clips by their source, their times and their label, in a way that suits any file system and shell."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vclcli.support.files import number_repeats
from vclcli.tasks.cut.moments import Moment

# With the times and a number, a name stays below the 255 bytes that file systems allow.
_MAX_SOURCE_BYTES = 110
_MAX_LABEL_BYTES = 60


def name_sources(moments: Sequence[Moment]) -> dict[Path, str]:
    """Returns the name of each source, with that of its folder where two sources have the same."""
    sources = {moment.path for moment in moments}
    counts = Counter(source.stem.casefold() for source in sources)
    return {
        source: f"{source.parent.name}/{source.name}" if counts[source.stem.casefold()] > 1 else source.name
        for source in sources
    }


def name_clips(moments: Sequence[Moment]) -> list[str]:
    """Returns names such as `hall_0h01m20s-0h01m26.5s_fall.mp4`, which differ in more than letter case."""
    source_names = name_sources(moments)
    stems = []
    for moment in moments:
        source = _make_safe(source_names[moment.path].removesuffix(moment.path.suffix), _MAX_SOURCE_BYTES)
        times = f"{_format_time(moment.start)}-{_format_time(moment.end)}"
        stems.append("_".join(filter(None, [source, times, _make_safe(moment.label, _MAX_LABEL_BYTES)])))
    return [f"{stem}.mp4" for stem in number_repeats(stems)]


def _make_safe(text: str, max_bytes: int) -> str:
    """Returns the letters, marks and digits of any script, with a hyphen in place of each run of the rest."""
    kept = (
        char if char == "_" or unicodedata.category(char)[0] in "LMN" else "-"
        for char in unicodedata.normalize("NFC", text)
    )
    encoding = sys.getfilesystemencoding()
    raw = re.sub("-+", "-", "".join(kept)).encode(encoding, "ignore")
    return raw[:max_bytes].decode(encoding, "ignore").strip("-")


def _format_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    fraction = f".{milliseconds % 1000:03}".rstrip("0").rstrip(".")
    return f"{minutes // 60}h{minutes % 60:02}m{milliseconds // 1000:02}{fraction}s"
