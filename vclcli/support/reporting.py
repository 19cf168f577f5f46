"""Prints notices and progress on stderr, and formats the numbers and lists that messages contain."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console, Group
from rich.text import Text

from vclcli.support.machine import get_rank_info

NO_CLASS = "none of these"  # This is how tables and pictures show the empty name of the background.

log = logging.getLogger("vclcli")
console = Console(stderr=True, markup=False, highlight=False, emoji=False)

# These are control characters, line separators, overrides of the writing direction, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 15
_BAR_WIDTH = 16
_STYLES = {"Error": "bold red", "Warning": "yellow"}

# A progress callback takes the fraction that is done, from 0 to 1, and a text to show beside it.
ProgressCallback = Callable[[float, str], None]


def print_message(text: str, kind: str = "") -> None:
    """Prints one line on stderr. A `kind` of "Error" or "Warning" is put before it in colour."""
    prefix = Text(f"{kind}: ", _STYLES[kind]) if kind else Text()
    console.print(Text.assemble(prefix, escape_control_chars(text)), soft_wrap=True)


class _RankZeroHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if get_rank_info().rank == 0:
            print_message(record.getMessage(), "Warning" if record.levelno >= logging.WARNING else "")


def configure_logging(level: int = logging.INFO) -> None:
    """Sends vcl's log to stderr. With several processes, only rank 0 prints it."""
    log.handlers = [_RankZeroHandler()]
    log.propagate = False
    log.setLevel(level)


@contextmanager
def quiet() -> Iterator[None]:
    """Drops notices inside the block, but not warnings."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    log.addFilter(is_warning)
    try:
        yield
    finally:
        log.removeFilter(is_warning)


def escape_control_chars(text: object) -> str:
    """Replaces control characters with their escapes, so that a file name cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0]).strip("'"), str(text))


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Returns a count with its noun, such as "1 step" or "2,000 steps". Give `plural` if it is irregular."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def format_truncated_list(names: Sequence[object], shown: int = 3) -> str:
    """Returns the first `shown` names, and a count of the others, such as "a, b, c and 5 more"."""
    listed = ", ".join(str(name) for name in names[:shown])
    return f"{listed} and {len(names) - shown:,} more" if len(names) > shown else listed


def format_duration(seconds: float) -> str:
    """Returns a duration in hours, minutes and seconds, such as "0:01:05"."""
    return str(timedelta(seconds=round(seconds)))


def format_time_range(start: float, end: float) -> str:
    """Returns two timestamps, given in seconds, as a video player shows them, such as "1:05.0-1:15.0"."""
    return f"{_format_timestamp(start)}-{_format_timestamp(end)}"


def _format_timestamp(seconds: float) -> str:
    total_minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(total_minutes, 60)
    prefix = f"{hours}:{minutes:02}" if hours > 0 else str(total_minutes)
    return f"{prefix}:{tenths / 10:04.1f}"


@contextmanager
def progress_bar(title: str, done: float = 0.0) -> Iterator[ProgressCallback]:
    """Shows progress as a bar on a terminal, and elsewhere as a line in the log now and then.

    Args:
        title: What is being done, such as "Decoding".
        done: The fraction that was done beforehand, which the estimate of the time left must not count.

    Yields:
        A function `show(fraction, detail)`. The detail stands beside the bar, followed by the time left. If
        it has a second line, that goes below.
    """
    start_time = time.monotonic()
    last_logged_time = start_time

    def describe(fraction: float, detail: str) -> tuple[str, str]:
        first_line, _, second_line = detail.partition("\n")
        if fraction > done:
            seconds_left = (time.monotonic() - start_time) * (1 - fraction) / (fraction - done)
            first_line += f", {format_duration(seconds_left)} left"
        return first_line, second_line

    def log_progress(fraction: float, detail: str) -> None:
        nonlocal last_logged_time
        if time.monotonic() - last_logged_time < _SECONDS_BETWEEN_LINES:
            return
        last_logged_time = time.monotonic()
        first_line, second_line = describe(fraction, detail)
        log.info("%s %.0f%%: %s", title, 100 * fraction, first_line)
        if second_line:
            log.info("  %s", second_line)

    if not console.is_terminal or get_rank_info().rank != 0:
        yield log_progress
        return
    with _live_bar(title) as draw:
        yield lambda fraction, detail: draw(fraction, *describe(fraction, detail))


@contextmanager
def _live_bar(title: str) -> Iterator[Callable[[float, str, str], None]]:
    """Yields a function that sets the bar's fraction, the text beside it and the text below it."""
    from rich.live import Live
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    detail_column = TextColumn("{task.description}", markup=False)
    bar = Progress(
        title, BarColumn(bar_width=_BAR_WIDTH), TaskProgressColumn(), detail_column, console=console
    )
    task = bar.add_task("", total=1.0)
    text_below = ""

    def draw(fraction: float, beside: str, below: str) -> None:
        nonlocal text_below
        bar.update(task, completed=fraction, description=beside)
        text_below = below

    def render() -> Group:
        return Group(bar, Text(f"  {text_below}")) if text_below else Group(bar)

    # Rich sends redirected output to stderr, which would take it out of a pipe.
    redirect_stdout = sys.stdout.isatty()
    with Live(
        get_renderable=render,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=redirect_stdout,
    ):
        yield draw
