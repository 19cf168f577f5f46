"""One process of `--devices N`. Its exit with 1 makes the agent end the others, and start all again."""

import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from vclcli.support import rendezvous, team
from vclcli.support.errors import PeerLost, ToldElsewhere, VclError, first_line
from vclcli.support.files import atomic_write, write_text
from vclcli.support.launch import CRASH, JOB, OUTCOME, STORE, Job
from vclcli.support.machine import core_count, place
from vclcli.support.report import log, show_notices


def main(folder: Path) -> int:
    if (folder / OUTCOME).exists():  # an error ended one process, and the others followed
        return 0
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    os.environ.setdefault("OMP_NUM_THREADS", str(core_count()))
    job: Job = pickle.loads((folder / JOB).read_bytes())
    show_notices(job.log_level)
    rendezvous.meet_in_file(folder / f"{STORE}-{place().restarts}")
    if place().restarts:
        log.warning("A process has died, so all start again.")
    else:
        team.count_from(job.began)
    try:
        outcome = job.verb(*job.arguments, **job.options)
        if place().rank:
            return 0
    except ToldElsewhere:
        return 0
    except (PeerLost, KeyboardInterrupt):
        return 1
    except VclError as error:
        outcome = error if type(error).__module__ == VclError.__module__ else VclError(str(error))
    except Exception as error:
        write_text(folder / CRASH, f"{type(error).__name__}: {first_line(error)}")
        return 1
    with atomic_write(folder / OUTCOME, sync=False) as file:
        pickle.dump(outcome, file)
    return int(team.broken())


def _end_with(parent: int) -> None:
    """The agent starts us in a session of our own, so nothing else would end us if it were killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    if main(Path(sys.argv[1])):
        os._exit(1)  # at once: a GPU may be waiting for the others
