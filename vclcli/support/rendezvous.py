"""Brings the processes of one launch together in torch.distributed."""

import atexit
import os
import re
import subprocess
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from vclcli.support.errors import PeerLost, VclError, first_line
from vclcli.support.machine import Place, place

_PATIENCE = timedelta(days=7)  # a process waits for as long as the slowest one decodes or embeds
_TO_ARRIVE = timedelta(minutes=30)
_LOST = re.compile(
    r"by (remote )?peer|Broken pipe|Connection (closed|reset|refused)|Read error", re.IGNORECASE
)


def join() -> None:
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # its advice is not for our users
    from torch import distributed

    if distributed.is_initialized():
        return
    unlisted: Any = distributed  # its stubs leave these two out
    here = place()
    if here.launch.startswith("slurm"):
        os.environ["MASTER_ADDR"] = os.environ.get("MASTER_ADDR") or _first_slurm_host()
        os.environ.setdefault("MASTER_PORT", str(10_000 + zlib.crc32(here.launch.encode()) % 20_000))
    try:
        store = next(unlisted.rendezvous("env://", here.rank, here.size, timeout=_TO_ARRIVE))[0]
        store = unlisted.PrefixStore(_fresh_prefix(store, here), store)
        distributed.init_process_group(
            "gloo", store=store, rank=here.rank, world_size=here.size, timeout=_PATIENCE
        )
    except RuntimeError as error:
        raise PeerLost(
            f"The {here.size} processes could not reach each other ({first_line(error)}). Check MASTER_ADDR "
            "and MASTER_PORT, or name the network in GLOO_SOCKET_IFNAME."
        ) from error
    atexit.register(distributed.destroy_process_group)


def abandon() -> None:
    """After a failure in mid-step, an orderly leave could wait for ever."""
    from torch import distributed

    atexit.unregister(distributed.destroy_process_group)


def _fresh_prefix(store: Any, here: Place) -> str:
    """torchrun's store outlives a restart, and still holds the addresses of the processes that died.

    So the first process draws a new prefix, and hands it to whoever last said hello under each rank.
    """
    own, deadline = os.urandom(8).hex(), time.monotonic() + _TO_ARRIVE.total_seconds()
    if here.rank:
        store.set(f"vcl/hello/{here.rank}", own)
        prefix: str = store.get(f"vcl/welcome/{own}").decode()
        store.set(f"{prefix}/came/{here.rank}", "")
        return prefix
    waiting = list(range(1, here.size))
    while waiting := [rank for rank in waiting if not store.check([f"{own}/came/{rank}"])]:
        if time.monotonic() > deadline:
            raise RuntimeError(f"process {waiting[0]} never came")
        for rank in waiting:
            store.set(f"vcl/welcome/{store.get(f'vcl/hello/{rank}').decode()}", own)
        time.sleep(0.01)
    return own


@contextmanager
def explained_loss_of_peer() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not _LOST.search(str(error)):
            raise
        raise PeerLost("Another process of this command has ended. See its message for the cause.") from error


def _first_slurm_host() -> str:
    try:
        nodes = os.environ["SLURM_STEP_NODELIST"]
        return subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True).split()[0]
    except (KeyError, OSError, IndexError, subprocess.CalledProcessError) as error:
        raise VclError(
            "scontrol does not name this job's first machine. Put its name in MASTER_ADDR."
        ) from error
