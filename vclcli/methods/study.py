"""Chooses the samples that a slow, frozen model embeds before training, so that they fit into the run."""

import time
from collections.abc import Callable

from pydantic import Field
from torch import Tensor

from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.moments import RandomClipSampler
from vclcli.data.loading.sampling import IntArray, spread_evenly
from vclcli.methods.base import Run
from vclcli.methods.options import Count
from vclcli.support import distributed
from vclcli.support.reporting import log
from vclcli.support.settings import Settings

_MAX_SHARE_OF_RUN = 0.5
_TIMED_SAMPLES_PER_PROCESS = 8
_MIN_STUDIED = 64  # So few samples say little of the footage, and they are embedded however long it takes.


class StudyOptions(Settings):
    """The recipe keys of a method that caches a frozen model's features."""

    studied: Count = Field(
        2048,
        description="The largest number of training samples that the frozen model embeds before the first "
        "step. With `minutes`, it is lowered to what fits into half of that time.",
    )


class NeighbourOptions(StudyOptions):
    """The recipe keys of a method that finds positives among those cached features."""

    neighbour_share: float = Field(
        0.04,
        gt=0,
        le=1,
        description="The share of the studied footage that counts as a clip's neighbours, which are "
        "positives for it. Lower it if the footage has far more than 25 kinds of thing.",
    )

    def count_neighbours(self, num_items: int, at_least: int) -> int:
        """Returns the number of an item's neighbours among so many, the item itself included."""
        return min(max(at_least, round(self.neighbour_share * num_items)), num_items)


class StudiedSampler(RandomClipSampler):
    """Draws clips of only those samples that the frozen model has embedded."""

    def __init__(self, studied: IntArray, clips: int) -> None:
        super().__init__(clips)
        self.studied = studied

    def bind(self, reader: ClipReader) -> IntArray:
        super().bind(reader)
        return self.studied


def count_studied(options: StudyOptions, run: Run, buffer_name: str) -> int:
    """Returns the number of rows of a cache: those of its stored buffer, or else the most it may have."""
    stored = run.initial_state_dict.get(buffer_name)
    return min(options.studied, run.samples) if stored is None else len(stored)


def study_samples(embed: Callable[[IntArray], Tensor], count: int, run: Run) -> Tensor:
    """Embeds `count` evenly spread samples, or fewer if they would take over half of the run's minutes.

    Args:
        embed: Returns a row for each of some samples, given their indices.
        count: The number of samples that are wanted.
        run: The training context.
    """
    num_timed = _TIMED_SAMPLES_PER_PROCESS * distributed.active_world_size()
    if run.minutes is not None and count > max(_MIN_STUDIED, num_timed):
        timed = spread_evenly(num_timed, run.samples)
        embed(timed[: distributed.active_world_size()])  # The first call also prepares the model.
        start_time = time.monotonic()
        embed(timed)
        (seconds,) = distributed.all_reduce_max(time.monotonic() - start_time)
        affordable = max(
            _MIN_STUDIED, num_timed, int(_MAX_SHARE_OF_RUN * 60 * run.minutes / seconds * num_timed)
        )
        if affordable < count:
            log.info(
                "In half of the time, the frozen model can embed %d of the %d samples. Give more --minutes "
                "for more.",
                affordable,
                run.samples,
            )
            count = affordable
    return embed(spread_evenly(count, run.samples))
