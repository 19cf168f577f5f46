"""Plots the training curves of several runs in one figure."""

import math
from collections.abc import Mapping
from itertools import cycle, product
from pathlib import Path
from typing import Literal

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vclcli.tasks.plots.figures import format_plot_label, save_figure
from vclcli.training.metrics import MetricsRow

_PANEL_TITLES = {
    "loss": "Loss (each method has its own scale)",
    "feature_spread": "Feature std (0 is collapsed, 1 is uniform)",
    "effective_rank": "Effective rank (dimensions in use)",
    "neighbour_score": "kNN accuracy on training videos (%)",
}
# Each axis has the logged value that it shows, that value's units in one of its own, and a label.
X_AXES = {"steps": ("step", 1, "Steps"), "minutes": ("seconds", 60, "Minutes of training")}
_LINE_STYLES: tuple[Literal["-", "--", ":", "-."], ...] = ("-", "--", ":", "-.")
_NUM_COLOURS = 10
_MAX_LEGEND_ROWS = 30
_MAX_MARKED_POINTS = 3  # A curve of so few points would hardly show without markers.


def plot_curves(path: Path, logs: Mapping[str, list[list[MetricsRow]]], against: str) -> None:
    """Plots each run's metrics. The seeds of one setting share a colour and a line style.

    Args:
        path: The PNG, SVG or PDF file to write.
        logs: The metrics log of each seed, by the name to show in the legend.
        against: A key of `X_AXES`.
    """
    metrics = list(_PANEL_TITLES)
    if not any("neighbour_score" in row for seeds in logs.values() for rows in seeds for row in rows):
        metrics.remove("neighbour_score")  # Only runs on labelled data log it.

    colours = [colormaps["tab10"](index) for index in range(_NUM_COLOURS)]
    styles = cycle(product(_LINE_STYLES, colours))
    handles = {}
    for name in logs:
        line_style, colour = next(styles)
        handles[name] = Line2D([], [], linestyle=line_style, color=colour)

    figure = Figure((12, 7), dpi=120, layout="constrained")
    for position, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(2, 2, position, title=_PANEL_TITLES[metric], xlabel=X_AXES[against][2])
        axes.grid(alpha=0.3)
        for name, seeds in logs.items():
            for rows in seeds:
                _plot_curve(axes, rows, metric, against, handles[name])
        axes.set_xlim(left=0)
    figure.legend(
        list(handles.values()),
        [format_plot_label(name) for name in logs],
        loc="outside right upper",
        ncols=math.ceil(len(logs) / _MAX_LEGEND_ROWS),
        frameon=False,
    )
    save_figure(figure, path)


def _plot_curve(axes: Axes, rows: list[MetricsRow], metric: str, against: str, style: Line2D) -> None:
    key, unit, _ = X_AXES[against]
    points = [row for row in rows if metric in row and key in row]
    axes.plot(
        [row[key] / unit for row in points],
        [row[metric] for row in points],
        color=style.get_color(),
        linestyle=style.get_linestyle(),
        linewidth=1.2,
        marker="o" if len(points) <= _MAX_MARKED_POINTS else "",
    )
