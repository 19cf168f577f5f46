"""Draws timelines: a lane of coloured stretches for each video."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator
from matplotlib.typing import ColorType

from vclcli.inference.evaluation.events import Event
from vclcli.methods.timeline import BACKGROUND
from vclcli.support.reporting import NO_CLASS, format_duration
from vclcli.tasks.plots.figures import format_plot_label, save_figure

MAX_VIDEOS = 40
_NO_CLASS_COLOUR = "#e6e6e6"
_OTHERS, _OTHERS_COLOUR = "other classes", "black"
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400)
_MAX_TICKS = 12


def plot_timelines(path: Path, videos: Mapping[str, Mapping[str, Sequence[Event]]], title: str) -> None:
    """Writes a picture of the first `MAX_VIDEOS` videos, given the stretches in each of their named lanes."""
    shown = dict(islice(videos.items(), MAX_VIDEOS))
    if len(shown) < len(videos):
        title += f" (the first {len(shown)} of {len(videos):,} videos)"
    events = [event for lanes in shown.values() for lane in lanes.values() for event in lane]
    colours = _choose_colours(events)
    num_lanes = sum(len(lanes) for lanes in shown.values())
    height = 1.3 + 0.3 * num_lanes + 0.12 * len(shown) + 0.25 * (len(colours) // 6)
    figure = Figure((12, height), dpi=120, layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="Time in the video")

    folder = os.path.commonpath([os.path.dirname(name) for name in shown])
    top, ticks = 0.0, {}
    for name, lanes in shown.items():
        for number, (lane_name, lane) in enumerate(lanes.items()):
            short_name = "" if number else format_plot_label(name.removeprefix(folder + os.sep))
            ticks[top + 0.45] = f"{short_name}   {lane_name}".strip()
            # Short stretches come last and have an outline, so that they show in a long recording.
            ordered = sorted(lane, key=lambda event: (event.label != BACKGROUND, event.start - event.end))
            own_colours = [colours.get(event.label, _OTHERS_COLOUR) for event in ordered]
            bars = [(event.start, event.end - event.start) for event in ordered]
            axes.broken_barh(bars, (top, 0.9), facecolors=own_colours, edgecolors=own_colours, linewidth=0.5)
            top += 1
        top += 0.4
    first, last = min(event.start for event in events), max(event.end for event in events)
    step = next(
        (each for each in _TICK_SECONDS if last - first <= _MAX_TICKS * each), (last - first) / _MAX_TICKS
    )
    axes.set(xlim=(first, last), ylim=(top - 0.3, -0.2))
    axes.set_yticks(list(ticks), list(ticks.values()), fontsize=9)
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_duration(max(0, seconds))))

    legend = [(format_plot_label(label or NO_CLASS), colour) for label, colour in colours.items()]
    if any(event.label not in colours for event in events):
        legend.append((_OTHERS, _OTHERS_COLOUR))
    handles = [Patch(color=colour) for _, colour in legend]
    figure.legend(handles, [name for name, _ in legend], loc="outside lower center", ncols=6, frameon=False)
    save_figure(figure, path)


def _choose_colours(events: Sequence[Event]) -> dict[str, ColorType]:
    """Gives a colour to each of the commonest classes. Grey is kept for the time of no class."""
    tab20 = colormaps["tab20"]
    palette = [tab20(index) for index in (*range(0, 20, 2), *range(1, 20, 2)) if index not in (14, 15)]
    counts = Counter(event.label for event in events)
    named = sorted([label for label, _ in counts.most_common() if label != BACKGROUND][: len(palette)])
    colours: dict[str, ColorType] = dict(zip(named, palette, strict=False))
    return colours | ({BACKGROUND: _NO_CLASS_COLOUR} if BACKGROUND in counts else {})
