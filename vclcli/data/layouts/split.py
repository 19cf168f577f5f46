"""Settles which side of the split each video is on."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vclcli.data.layouts.groups import groups
from vclcli.data.layouts.listing import Video

USUAL_TEST_SHARE = 0.25
_HELD_OUT_FIRST = ("test", "val", "train")


class Draw(NamedTuple):
    seed: int
    test_share: float


def draw_for(videos: Sequence[Video], seed: int, test_share: float | None) -> Draw | None:
    """None where the source gives sides. Without classes, there is a draw only if `test_share` is given."""
    used = [video for video in videos if video.tags.split != "unused"]
    if test_share is None:
        test_share = USUAL_TEST_SHARE * (len({video.tags.label for video in used} - {""}) > 1)
    return Draw(seed, test_share) if test_share and not any(video.tags.split for video in used) else None


def settle_splits(videos: Sequence[Video], draw: Draw | None, *, drawn_before: bool) -> None:
    """Give each video a side: as set by hand, else its source's, its group's, its earlier one or by lot.

    `drawn_before` says that the earlier sides were drawn, so that a group found on both is made whole.
    """
    listed = [video for video in videos if not video.between]
    used = [video for video in listed if video.tags.split != "unused"]
    given = {video.tags.split for video in used} - {""}
    for video in used:
        if video.tags.split == "val" and "test" not in given:
            video.tags.split = "test"

    together = groups(used)
    for group in together:
        if any(video.tags.split for video in group):
            _fill(
                group, _first_of(_HELD_OUT_FIRST, (video.edited_side or video.tags.split for video in group))
            )
        else:
            _keep_earlier_sides(group, drawn_before)
    for video in listed:
        video.tags.split = video.edited_side or video.tags.split
    if draw:
        _draw(together, draw)
    _fill(listed, "train")
    _follow_their_files(videos)


def _keep_earlier_sides(group: list[Video], drawn_before: bool) -> None:
    """A video keeps its side, so that old models stay clear of the test."""
    earlier = [video.earlier_side for video in group if not video.edited_side]
    side = _first_of(reversed(_HELD_OUT_FIRST), earlier)  # what was trained on can never be a test
    for video in group:
        video.tags.split = "" if drawn_before else video.earlier_side
    _fill(group, side or _first_of(_HELD_OUT_FIRST, (video.edited_side for video in group)))


def _first_of(sides: Iterable[str], present: Iterable[str]) -> str:
    found = set(present)
    return next((side for side in sides if side in found), "")


def _fill(videos: Iterable[Video], side: str) -> None:
    for video in videos:
        video.tags.split = video.tags.split or side


def _follow_their_files(videos: Sequence[Video]) -> None:
    """The time between listed stretches trains only if all of those do."""
    sides: dict[Path, set[str]] = defaultdict(set)
    for video in videos:
        if not video.between:
            sides[video.path].add(video.tags.split)
    for video in videos:
        if video.between:
            video.tags.split = video.edited_side or ("train" if sides[video.path] == {"train"} else "unused")


def _draw(together: list[list[Video]], draw: Draw) -> None:
    """Place the groups that have no side yet, so as to bring each class near the share."""
    videos = [video for group in together for video in group]
    sizes = Counter(video.tags.label for video in videos)
    placed = Counter((video.tags.label, video.tags.split) for video in videos)
    fresh = filter(None, ([video for video in group if not video.tags.split] for group in together))

    def main_class(group: list[Video]) -> tuple[str, int]:
        return Counter(video.tags.label for video in group).most_common(1)[0]

    def is_needed_for_training(group: list[Video]) -> bool:
        label, size = main_class(group)
        return size > max(0.5, draw.test_share) * sizes[label]

    def turn(group: list[Video]) -> tuple[bool, bytes]:
        return not is_needed_for_training(group), _lot(group[0].path, draw.seed)

    for group in sorted(fresh, key=turn):
        label, size = main_class(group)
        tested = placed[label, "test"]
        scorable = (label or len(sizes) == 1) and not is_needed_for_training(group)
        has_room = not tested or tested + size / 2 <= draw.test_share * sizes[label]
        _fill(group, "test" if scorable and placed[label, "train"] and has_room else "train")
        placed.update((video.tags.label, video.tags.split) for video in group)


def _lot(path: Path, seed: int) -> bytes:
    """The same on any machine, wherever the folder lies."""
    return hashlib.sha256(os.fsencode(f"{seed}/{path.parent.name}/{path.name}")).digest()
