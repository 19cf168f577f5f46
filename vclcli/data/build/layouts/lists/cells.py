"""Parses single cells of a list: splits, labels and captions."""

import unicodedata

from vclcli.data.build.layouts.listing import SPLIT_ALIASES

_SPLITS = {**SPLIT_ALIASES, "dev": "val", "eval": "val", "unused": "unused", "": ""}


def is_split(text: str) -> bool:
    """Returns whether a cell is a word such as `train` or `Validation`."""
    return text.lower() in SPLIT_ALIASES


def parse_split(text: str) -> str:
    """Returns train, test, val or unused, or an empty string for an empty cell.

    Raises:
        ValueError: If the cell names no split.
    """
    if text.lower() not in _SPLITS:
        raise ValueError(f"the split is '{text}'. Write train, test, val or unused")
    return _SPLITS[text.lower()]


def parse_label(text: str) -> str:
    """Returns a label in the one Unicode form that folders' names are given too."""
    return unicodedata.normalize("NFC", text.strip())


def parse_captions(text: str) -> tuple[str, ...]:
    """Returns a cell as one caption on one line, or no caption if it is empty."""
    caption = " ".join(text.split())
    return (caption,) if caption else ()
