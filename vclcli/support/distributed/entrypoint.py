"""The decorator that lets a verb run on several processes."""

import time
from collections.abc import Callable
from functools import partial, wraps
from typing import ParamSpec, TypeVar, cast

from vclcli.support.distributed import collectives, rendezvous
from vclcli.support.distributed.launch import launch_workers
from vclcli.support.distributed.ranks import state
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.machine import RankInfo, get_rank_info
from vclcli.support.spinning import limit_spinning

MAX_DEVICES = 256

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def distributed_entrypoint(verb: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorates a verb that has the keyword `devices`. Every process returns the result of rank 0.

    If `devices` is above 1, the call starts that many processes and waits for them. If torchrun or srun has
    started the processes, the call joins the others.
    """

    @wraps(verb)
    @translate_os_errors
    def run(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        rank_info = get_rank_info()
        devices = cast(int | None, kwargs.get("devices"))
        require(devices is None or 1 <= devices <= MAX_DEVICES, f"--devices must be from 1 to {MAX_DEVICES}.")
        if rank_info.world_size == 1 and devices is not None and devices > 1:
            return cast(_Result, launch_workers(run, args, kwargs, devices))
        require(
            devices in (None, rank_info.local_world_size),
            "torchrun or srun has started the processes already. Leave out --devices.",
        )
        with limit_spinning():
            return _run_as_rank(partial(verb, *args, **kwargs), rank_info)

    return run


def _run_as_rank(verb: Callable[[], _Result], rank_info: RankInfo) -> _Result:
    if state.start_time is None:
        state.start_time = time.monotonic()
    state.ranks = [rank_info]
    try:
        if rank_info.world_size == 1:
            return verb()
        rendezvous.join_process_group()
        with rendezvous.translate_peer_errors():
            state.ranks = collectives.all_gather_rank_info(rank_info)
            if rank_info.rank == 0:
                return collectives.lead(verb)
            return cast(_Result, collectives.follow())
    finally:
        state.ranks = []
        state.start_time = None
        if state.is_out_of_sync:
            rendezvous.abandon_process_group()
