"""Checks candidates, and collects the longest stretch of footage that each two videos share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

from vclcli.media.gaps import Span
from vclcli.support.reporting import progress_bar
from vclcli.tasks.dedupe.align import Alignment, align
from vclcli.tasks.dedupe.candidates import APPEARANCE, MOTION, Candidate, CandidateSearch
from vclcli.tasks.dedupe.signature import SignatureFile
from vclcli.tasks.dedupe.timing import Line, Videos

_MAX_CHECKS_PER_SECTION = 12
_NEAR_MISS_COST = 0.5  # Where candidates nearly match, as for an exercise, a copy may rank lower.
_MAX_INTRODUCED = 12  # This many of a video's copies are also compared with each other.
_LONG_SECONDS = 30.0  # A coincidence of this length is not followed again, since each try would cost as much.
_END_SECONDS = 1.0


class Match(NamedTuple):
    """The manifest rows of two videos, and the footage that they share."""

    first: int
    second: int
    alignment: Alignment

    def get_span(self, row: int) -> Span:
        """Returns the shared footage in the video of one of the two rows."""
        return self.alignment.span if row == self.first else self.alignment.second_span

    def get_partner(self, row: int) -> int:
        """Returns the other of the two rows."""
        return self.second if row == self.first else self.first

    def get_speed(self, row: int) -> float:
        """Returns how many times as fast as its partner a row plays, to two decimals."""
        slope = self.alignment.line.slope
        return round(slope if row == self.first else 1 / slope, 2)

    def map_time(self, row: int, time: float) -> float:
        """Returns the time at which the partner of a row shows what that row shows at this time."""
        line = self.alignment.line
        return line.to_second(time) if row == self.first else line.to_first(time)


def find_matches(signatures: Sequence[SignatureFile], paths: Sequence[str], scratch: Path) -> list[Match]:
    """Returns one match for each two rows that share footage, unless they are parts of one file."""
    matcher = _Matcher(signatures, paths)
    for cue in (MOTION, APPEARANCE):
        with progress_bar(f"Comparing {cue.name}") as show_progress:
            search = CandidateSearch(signatures, cue, scratch / cue.name)
            for done, candidates in enumerate(search, 1):
                matcher.check_section(candidates, cue.patience)
                show_progress(done / len(search), f"{done:,} of {len(search):,} sections")
    # A video's closest copies can crowd its other copies out of the search.
    for candidate in _introduce_partners(list(matcher.matches.values())):
        if matcher.is_new(candidate):
            matcher.check(candidate)
    return list(matcher.matches.values())


def list_matches_by_row(matches: Sequence[Match]) -> dict[int, list[Match]]:
    """Returns the matches of each row that has any, with the longest first."""
    by_row = defaultdict(list)
    for match in sorted(matches, key=lambda each: -each.alignment.seconds):
        by_row[match.first].append(match)
        by_row[match.second].append(match)
    return by_row


class _Matcher:
    def __init__(self, signatures: Sequence[SignatureFile], paths: Sequence[str]) -> None:
        self.matches: dict[frozenset[int], Match] = {}
        self._signatures = signatures
        self._paths = paths
        self._followed: dict[tuple[int, int], list[Span]] = {}

    def check_section(self, candidates: Iterator[Candidate], patience: float) -> None:
        """Checks a section's candidates, until `patience` of them have proved wrong."""
        for candidate in islice(filter(self.is_new, candidates), _MAX_CHECKS_PER_SECTION):
            found = self.check(candidate)
            if found is None or found.score == 0:
                patience -= 1 if found is None else _NEAR_MISS_COST
            if patience <= 0:
                return

    def is_new(self, candidate: Candidate) -> bool:
        """Returns whether a candidate lies outside what is already known about its two videos."""
        first, second, _, time = candidate
        is_known = any(start <= time <= end for start, end in self._followed.get((first, second), ()))
        return not is_known and self._paths[first] != self._paths[second]

    def check(self, candidate: Candidate) -> Alignment | None:
        """Aligns a candidate's videos, keeps any match, and returns what `align` found."""
        first, second, line, time = candidate
        videos = Videos(self._signatures[first].open(), self._signatures[second].open())
        found = align(videos, line, time)
        if found is None:
            return None
        self._record(Match(first, second, found))
        # Footage that loops matches at many shifts, and the longest match starts both videos together.
        if found.score > 0 and found.seconds < min(each.seconds for each in videos) - _END_SECONDS:
            line = Line(found.line.slope, 0.0)
            if whole := align(videos, line, found.time - found.span[0]):
                self._record(Match(first, second, whole))
        return found

    def _record(self, match: Match) -> None:
        first, second, alignment = match
        if alignment.score > 0 or alignment.seconds > _LONG_SECONDS:
            for row in (first, second):
                self._followed.setdefault((row, match.get_partner(row)), []).append(match.get_span(row))
        known = self.matches.get(frozenset((first, second)))
        if alignment.score > 0 and (
            known is None or alignment.seconds > known.alignment.seconds + _END_SECONDS
        ):
            self.matches[frozenset((first, second))] = match


def _introduce_partners(matches: Sequence[Match]) -> Iterator[Candidate]:
    """Yields a candidate for each two videos that match the same footage of a third."""
    for row, own in list_matches_by_row(matches).items():
        for one, other in combinations(own[:_MAX_INTRODUCED], 2):
            starts, ends = zip(one.get_span(row), other.get_span(row), strict=True)
            if max(starts) < min(ends):
                middle = (max(starts) + min(ends)) / 2
                time, other_time = one.map_time(row, middle), other.map_time(row, middle)
                slope = other.get_speed(row) / one.get_speed(row)
                line = Line(slope, other_time - slope * time)
                yield Candidate(one.get_partner(row), other.get_partner(row), line, time)
