"""Gathers matches into groups: the copies of one stretch of footage, led by the best of them.

Matches do not chain. Two excerpts from different parts of one recording make two groups, and the recording
leads both.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vclcli.media.gaps import Span
from vclcli.tasks.dedupe.edits import Verdict

_MIN_COMMON_FRACTION = 0.5  # Two copies are of one stretch if they have this much of the shorter in common.


class Group(NamedTuple):
    """The manifest row of the best copy, and the matches among all copies. Each match is in one group."""

    best: int
    verdicts: list[Verdict]


def build_groups(verdicts: Sequence[Verdict]) -> list[Group]:
    """Returns the groups. In a match with its group's best copy, that copy is always the better video."""
    losses, wins = Counter(each.worse for each in verdicts), Counter(each.better for each in verdicts)
    remaining: dict[int, dict[int, Verdict]] = {row: {} for row in losses | wins}
    for verdict in verdicts:
        remaining[verdict.better][verdict.worse] = remaining[verdict.worse][verdict.better] = verdict

    groups: list[Group] = []
    for best in sorted(remaining, key=lambda row: (losses[row], -wins[row], row)):
        spans = {row: verdict.match.get_span(best) for row, verdict in remaining[best].items()}
        copies = sorted(
            spans, key=lambda row: (spans[row][0] - spans[row][1], row)
        )  # The longest come first.
        group_of: dict[int, Group] = {}
        for stretch in _split_into_stretches(copies, spans):
            groups.append(Group(best, [_take(remaining, best, row)._replace(better=best) for row in stretch]))
            group_of |= dict.fromkeys(stretch, groups[-1])
        # A match between two of the copies belongs with the shorter, since the longer may span other groups.
        for row in reversed(copies):
            for other in [each for each in remaining[row] if each in spans]:
                if _is_same_stretch(spans[row], spans[other]):
                    group_of[row].verdicts.append(_take(remaining, row, other))
    return groups


def _split_into_stretches(rows: Sequence[int], spans: dict[int, Span]) -> list[list[int]]:
    """Puts each row into the first list in which all others have much of its span in common with it."""
    stretches: list[list[int]] = []
    for row in rows:
        for stretch in stretches:
            if all(_is_same_stretch(spans[row], spans[other]) for other in reversed(stretch)):
                stretch.append(row)
                break
        else:
            stretches.append([row])
    return stretches


def _is_same_stretch(one: Span, other: Span) -> bool:
    common = min(one[1], other[1]) - max(one[0], other[0])
    return common >= _MIN_COMMON_FRACTION * min(one[1] - one[0], other[1] - other[0])


def _take(remaining: dict[int, dict[int, Verdict]], row: int, other: int) -> Verdict:
    del remaining[other][row]
    return remaining[row].pop(other)
