"""One self-contained page of queries and their neighbours."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from vclcli.data.prepared import PreparedData, Sample
from vclcli.data.reader import Entry
from vclcli.support.files import write_text
from vclcli.support.report import printable, span

_FPS, _SECONDS, _SHORT_SIDE = 8, 2.0, 120


class Card(NamedTuple):
    sample: Sample
    path: str
    label: str
    score: float | None  # None for a query


def card(data: PreparedData, sample: Sample, score: float | None = None) -> Card:
    return Card(sample, data.paths[sample.video], data.labels[sample.video], score)


def write(path: Path, summary: str, rows: list[list[Card]]) -> None:
    """Each row is a query, then its neighbours."""
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, finalize=printable)
    helpers = {"thumbnail": cache(_thumbnail), "name": lambda path: Path(path).name, "span": span}
    write_text(path, pages.get_template("page.html").render(summary=summary, rows=rows, **helpers))


def _thumbnail(sample: Sample) -> str:
    """The middle of the sample, as a looping WebP in base 64."""
    seconds = min(_SECONDS, sample.end - sample.start)
    times = (sample.start + sample.end - seconds) / 2 + np.arange(max(1, int(seconds * _FPS))) / _FPS
    with Entry(sample.entry) as entry:
        first, *rest = map(Image.fromarray, entry.read(times, _SHORT_SIDE).transpose(0, 2, 3, 1))
    encoded = io.BytesIO()
    first.save(
        encoded, "WEBP", save_all=True, append_images=rest, duration=1000 // _FPS, quality=55, method=1
    )
    return base64.b64encode(encoded.getvalue()).decode()
