"""Writes self-contained HTML pages, and encodes the thumbnails that they embed."""

import base64
import io
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from vclcli.data.store.samples import Sample
from vclcli.support.files import write_text
from vclcli.support.reporting import escape_control_chars

_THUMBNAIL_FPS = 8
_MAX_THUMBNAIL_FRAMES = 24
_SAMPLED_FPS = 2


def write_page(path: Path, package: str, template: str, **values: object) -> None:
    """Fills in a Jinja template and writes the page. Every value is escaped, so users' text stays text.

    Args:
        path: The page to write.
        package: The name of the package whose folder holds the template.
        template: The template's file name.
        **values: The template's variables.
    """
    loader = PackageLoader(package, ".")
    environment = Environment(loader=loader, autoescape=True, finalize=escape_control_chars)
    write_text(path, environment.get_template(template).render(values))


def encode_thumbnail(sample: Sample, short_side: int = 120) -> str:
    """Returns the picture of `draw_thumbnail` in base64, as a page embeds it."""
    return base64.b64encode(draw_thumbnail(sample, short_side)).decode()


def draw_thumbnail(sample: Sample, short_side: int) -> bytes:
    """Returns a looping WebP of a sample. `short_side` is in pixels.

    It plays the whole sample, faster if that takes over three seconds, or steps through the few pictures of a
    sampled entry.
    """
    seconds = sample.end - sample.start
    num_frames = min(_MAX_THUMBNAIL_FRAMES, max(1, int(seconds * _THUMBNAIL_FPS)))
    times, fps = sample.start + (np.arange(num_frames) + 0.5) * seconds / num_frames, _THUMBNAIL_FPS
    with sample.open() as video:
        if video.header.is_sampled:
            shown = np.unique((video.timestamps.searchsorted(times, side="right") - 1).clip(0))
            times, fps = video.timestamps[shown], _SAMPLED_FPS
        frames = video.read_frames(times, short_side)
    images = [Image.fromarray(frame) for frame in frames.transpose(0, 2, 3, 1)]

    buffer = io.BytesIO()
    images[0].save(
        buffer,
        "WEBP",
        save_all=True,
        append_images=images[1:],
        duration=1000 // fps,
        quality=55,
        method=1,  # This is nearly the fastest of the encoder's methods.
    )
    return buffer.getvalue()
