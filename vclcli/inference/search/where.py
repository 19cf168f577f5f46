"""Parses `--where`, and selects videos by their path, label and split."""

import fnmatch
import glob
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vclcli.data.build.layouts.listing import SPLIT_ALIASES
from vclcli.support.errors import UsageError, format_suggestion, require
from vclcli.support.reporting import format_truncated_list

FIELDS = ("path", "label", "split")
_CONDITION = re.compile(r"\s*([^=]*?)\s*(!=|==?)\s*(.*?)\s*", re.DOTALL)
_NUM_SHOWN_VALUES = 10

Mask = NDArray[np.bool_]


class Condition(NamedTuple):
    """One `FIELD=PATTERN`, or one `FIELD!=PATTERN` if it `excludes`."""

    field: str
    excludes: bool
    pattern: str

    def __str__(self) -> str:
        return f"{self.field}{'!=' if self.excludes else '='}{self.pattern}"


@dataclass(frozen=True)
class Where:
    """A filter of videos. It is false if it has no conditions.

    A video passes if, for each field, it matches one of any `=` patterns and none of the `!=` patterns.

    Attributes:
        conditions: The conditions, in the order in which they were given.
        current_folder: The folder in which a relative pattern of paths may start.
    """

    conditions: tuple[Condition, ...] = ()
    current_folder: str = ""

    @classmethod
    def parse(cls, where: str | Sequence[str] | None) -> "Where":
        """Reads one condition or several, and raises a `UsageError` for any that is malformed."""
        texts = [where] if isinstance(where, str) else list(where or ())
        return cls(tuple(map(_parse_condition, texts)), os.getcwd()) if texts else cls()

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def select(
        self, paths: Sequence[str], labels: Sequence[str], splits: Sequence[str], root: str = ""
    ) -> Mask:
        """Returns a mask (N,) of the videos that pass, and raises a `UsageError` if none does.

        Args:
            paths: The absolute path of each video.
            labels: The label of each video, or an empty string.
            splits: The split of each video, or an empty string.
            root: The folder that the user named as the videos' source. If it does not hold the first video,
                the folder that all of them share takes its place.
        """
        columns = {
            "path": _PathColumn(paths, root, self.current_folder),
            "label": _Column(labels),
            "split": _SplitColumn(splits),
        }
        passes = np.ones(len(paths), bool)
        for field, column in columns.items():
            own = [condition for condition in self.conditions if condition.field == field]
            wanted = [column.match(each.pattern) for each in own if not each.excludes]
            unwanted = [~column.match(each.pattern) for each in own if each.excludes]
            own_passes = np.all([np.any(wanted, axis=0), *unwanted] if wanted else unwanted, axis=0)
            if not own_passes.any():
                raise UsageError(f"{_format(own)}: no video matches. The {field}s are: {column.describe()}.")
            passes &= own_passes
        require(
            not self or bool(passes.any()),
            f"{_format(self.conditions)}: each field matches some videos, but no video matches them all. "
            "Leave one out.",
        )
        return passes


def _parse_condition(text: str) -> Condition:
    found = _CONDITION.fullmatch(text)
    if not found or not found[1]:
        raise UsageError(
            f"--where {text}: write it as FIELD=PATTERN or FIELD!=PATTERN, such as --where label=dog. The "
            f"fields are {', '.join(FIELDS)}."
        )
    field, operator, pattern = found[1].lower(), found[2], found[3]
    require(
        field in FIELDS, f"--where {text}: there is no field '{field}'. {format_suggestion(field, FIELDS)}"
    )
    if len(pattern) > 1 and pattern[0] == pattern[-1] and pattern[0] in "'\"":
        pattern = pattern[1:-1]
    require(field != "path" or bool(pattern), f"--where {text}: give a pattern, such as 'path=2024/*'.")
    return Condition(field, operator == "!=", pattern)


def _format(conditions: Sequence[Condition]) -> str:
    return " ".join(f"--where {condition}" for condition in conditions)


def _fold(text: str) -> str:
    """Removes the differences of letter case, and between the two ways of writing an accent."""
    return unicodedata.normalize("NFC", text).casefold()


class _Column:
    """The values of one field. A pattern must match the whole of a value."""

    def __init__(self, values: Sequence[str]) -> None:
        self._values = values

    def match(self, pattern: str) -> Mask:
        """Returns a mask of the values that match. Brackets stand for themselves, if any value has them."""
        if "[" in pattern:
            mask = self._match(pattern.replace("[", "[[]"))
            if mask.any():
                return mask
        return self._match(pattern)

    def describe(self) -> str:
        names = sorted(set(self._list_names()) - {""})
        return format_truncated_list(names, _NUM_SHOWN_VALUES) or "all empty"

    def _list_names(self) -> Sequence[str]:
        return self._values

    def _match(self, pattern: str) -> Mask:
        matching = {value for value in set(self._values) if fnmatch.fnmatchcase(_fold(value), _fold(pattern))}
        return np.array([value in matching for value in self._values], bool)


class _SplitColumn(_Column):
    def _match(self, pattern: str) -> Mask:
        return super()._match(SPLIT_ALIASES.get(_fold(pattern), pattern))


class _PathColumn(_Column):
    """Paths, of which a pattern may match any run of whole names below the root, or the start."""

    def __init__(self, paths: Sequence[str], root: str, current_folder: str) -> None:
        super().__init__(paths)
        self._root = root
        self._current_folder = current_folder

    @cached_property
    def _relative_paths(self) -> list[str]:
        prefix = os.path.join(self._root, "")
        if self._values and not (self._root and self._values[0].startswith(prefix)):
            prefix = os.path.join(os.path.commonpath([os.path.dirname(path) for path in self._values]), "")
        return [path.removeprefix(prefix) for path in self._values]

    def _list_names(self) -> Sequence[str]:
        return [re.sub("/.*", "/*", path, flags=re.DOTALL) for path in self._relative_paths]

    def _match(self, pattern: str) -> Mask:
        pattern = os.path.normpath(os.path.expanduser(pattern))
        mask = np.zeros(len(self._values), bool)
        if not os.path.isabs(pattern):
            mask |= _match_start([f"/{path}" for path in self._relative_paths], f"*/{pattern}")
        # A lone name with wildcards is not tried on the folders above the videos, or `cam*` would match every
        # video in `cameras`.
        if "/" in pattern or not set(pattern) & set("*?"):
            start = "" if pattern.startswith("*") else glob.escape(self._current_folder)
            mask |= _match_start(self._values, os.path.normpath(os.path.join(start, pattern)))
        return mask


def _match_start(paths: Sequence[str], pattern: str) -> Mask:
    """Returns a mask of the paths that match, with or without their suffix, or lie in a folder that does."""
    matches = re.compile(fnmatch.translate(f"{_fold(pattern).rstrip('/')}/*")).match
    return np.array(
        [bool(matches(f"{path}/") or matches(f"{os.path.splitext(path)[0]}/")) for path in map(_fold, paths)],
        bool,
    )
