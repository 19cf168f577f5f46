"""Finds this process's rank under torchrun or Slurm, and the number of cores that it may use."""

import os
import socket
from pathlib import PurePath
from typing import NamedTuple


class RankInfo(NamedTuple):
    """This process's place among the ranks. The defaults describe a process that runs alone.

    Attributes:
        rank: Its index among all ranks.
        world_size: The number of ranks.
        local_rank: Its index among the ranks on this machine.
        local_world_size: The number of ranks that share its cores.
        launch_id: A name that stays the same after a restart, and that no other launch has.
        restart_count: The number of restarts after a failure. torchrun does not count a restart that follows
            the joining of a node.
        host: The name of this machine.
    """

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1
    launch_id: str = ""
    restart_count: int = 0
    host: str = ""


def get_rank_info() -> RankInfo:
    """Returns this process's rank, from the environment variables that torchrun or srun sets."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        # The agent's folder has a random name. Process ids are only a fallback, as they repeat in containers.
        agent_folder = PurePath(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent.parent.name
        host = socket.gethostname()
        return RankInfo(
            rank=_get_env_int("RANK"),
            world_size=_get_env_int("WORLD_SIZE"),
            local_rank=_get_env_int("LOCAL_RANK"),
            local_world_size=_get_env_int("LOCAL_WORLD_SIZE"),
            launch_id=f"{host}:{agent_folder or os.getppid()}",
            restart_count=_get_env_int("TORCHELASTIC_RESTART_COUNT"),
            host=host,
        )
    # Only srun sets this. A batch script has SLURM_NTASKS too, but is one process. So is the shell of
    # `srun --pty`, in which the step's other tasks never run our command.
    if "SLURM_STEP_NUM_TASKS" in os.environ and "SLURM_PTY_PORT" not in os.environ:
        return RankInfo(
            rank=_get_env_int("SLURM_PROCID"),
            world_size=_get_env_int("SLURM_STEP_NUM_TASKS"),
            local_rank=_get_env_int("SLURM_LOCALID"),
            local_world_size=1,
            launch_id=f"slurm:{_get_env_int('SLURM_JOB_ID')}.{_get_env_int('SLURM_STEP_ID')}",
            host=socket.gethostname(),
        )
    return RankInfo()


def _get_env_int(name: str) -> int:
    return int(os.environ.get(name, "0"))


def list_allowed_cores() -> set[int]:
    """Returns the indices of the cores that a scheduler or `taskset` allows this process."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def available_cpu_count() -> int:
    """Returns the number of cores that a scheduler or `taskset` allows, divided among the local ranks."""
    return max(1, len(list_allowed_cores()) // get_rank_info().local_world_size)
