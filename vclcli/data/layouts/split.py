"""Settles which side of the split each video is on."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from vclcli.data.layouts.listing import Video

USUAL_TEST_SHARE = 0.25
_UCF_GROUP = re.compile(r"(v_.+_g[0-9]+)_c[0-9]+", re.IGNORECASE)


def settle_splits(
    videos: Sequence[Video], seed: int, test_share: float | None, earlier: Mapping[str, str]
) -> bool:
    """Give every video a split; true if it was drawn. `earlier` holds the last draw, by path.

    Without classes, a test side is drawn only if `test_share` is given.
    """
    used = [video for video in videos if video.tags.split != "unused"]
    given = {video.tags.split for video in used} - {""}
    if test_share is None:
        test_share = USUAL_TEST_SHARE * (len({video.tags.label for video in used} - {""}) > 1)
    drawn = not given and test_share > 0
    if drawn:
        _draw(used, seed, test_share, earlier)
    for video in used:
        if video.tags.split == "val" and "test" not in given:
            video.tags.split = "test"
        video.tags.split = video.tags.split or "train"
    return drawn


def footage_group(path: Path, listed: str) -> str:
    """Names the videos that show one scene: a list's group, or a UCF101 group. Empty if there is none."""
    ucf = _UCF_GROUP.match(path.name)
    return listed or (ucf[1].lower() if ucf else "")


def _groups(videos: Sequence[Video]) -> list[list[Video]]:
    """Videos that must stay together: ranges of one file, a list's group, a UCF101 group."""
    leaders: dict[object, object] = {}

    def leader(key: object) -> object:
        while leaders.setdefault(key, key) != key:
            leaders[key] = key = leaders[leaders[key]]
        return key

    for video in videos:
        if name := footage_group(video.path, video.tags.group):
            leaders[leader(video.path)] = leader(name)
    groups: dict[object, list[Video]] = defaultdict(list)
    for video in videos:
        groups[leader(video.path)].append(video)
    return list(groups.values())


def _draw(videos: Sequence[Video], seed: int, test_share: float, earlier: Mapping[str, str]) -> None:
    """Bring each class near `test_share`. A video keeps its side, so old models stay clear of the test."""
    wanted = {label: test_share * size for label, size in Counter(v.tags.label for v in videos).items()}
    placed: Counter[tuple[str, str]] = Counter()

    def place(group: list[Video], side: str) -> None:
        for video in group:
            video.tags.split = side
            placed[video.tags.label, side] += 1

    fresh = []
    for group in _groups(videos):
        sides = {earlier.get(str(video.path)) for video in group}
        if side := next((side for side in ("train", "test") if side in sides), None):
            place(group, side)
        else:
            fresh.append(group)
    for group in sorted(fresh, key=lambda group: _lot(group[0].path, seed)):
        label = Counter(video.tags.label for video in group).most_common(1)[0][0]
        size = sum(video.tags.label == label for video in group)
        tested = placed[label, "test"]
        scorable = label or len(wanted) == 1
        has_room = not tested or tested + size / 2 <= wanted[label]
        place(group, "test" if scorable and placed[label, "train"] and has_room else "train")


def _lot(path: Path, seed: int) -> bytes:
    """The same on any machine, wherever the folder lies."""
    return hashlib.sha256(os.fsencode(f"{seed}/{path.parent.name}/{path.name}")).digest()
