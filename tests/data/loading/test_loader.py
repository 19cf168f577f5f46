import multiprocessing
import multiprocessing.reduction
import os

import numpy as np
import pytest
import torch

from vclcli.data.loading.clips import RawClips
from vclcli.data.loading.loader import ClipRequest, load_clips
from vclcli.support.errors import VclError
from vclcli.training.device import translate_oom_errors

DAMAGED_SAMPLE = 2
FATAL_SAMPLE = 7


class NumberReader:
    """Reads a sample as one pixel that holds the sample's number."""

    def read(self, samples, starts, speeds, allocate):
        if DAMAGED_SAMPLE in samples:
            raise VclError("This sample is damaged.")
        if FATAL_SAMPLE in samples:  # The worker ends just as its parent asks for the shared memory.
            multiprocessing.reduction.send_handle = lambda *_: os._exit(0)
        return RawClips(torch.tensor(samples), np.ones((1, 2), int))


@pytest.fixture(params=["cpu", "cuda"])
def batches_of(request, monkeypatch):
    """For a GPU, the batches pass through a thread. All of that but the pinning works without one."""
    monkeypatch.setattr("vclcli.data.loading.loader._pin", lambda batches, _: batches)

    def load(samples, workers):
        requests = [ClipRequest(step, np.array([each]), np.array([0])) for step, each in enumerate(samples)]
        return load_clips(NumberReader(), requests, workers, torch.device(request.param))

    return load


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_arrive_in_order(batches_of, workers):
    assert [clips.pixels.item() for _, clips in batches_of([5, 3, 9, 4], workers)] == [5, 3, 9, 4]


def test_an_error_ends_the_workers_while_its_traceback_is_still_held(batches_of):
    others = set(multiprocessing.active_children())
    batches = batches_of([0, DAMAGED_SAMPLE, *range(10, 30)], workers=2)
    next(batches)
    workers = set(multiprocessing.active_children()) - others
    assert len(workers) == 2

    # The traceback refers to torch's iterator, so garbage collection cannot be what ends the workers.
    with pytest.raises(VclError) as raised:
        next(batches)
    assert not any(worker.is_alive() for worker in workers)
    assert str(raised.value) == "This sample is damaged."


@pytest.mark.skipif(torch.multiprocessing.get_sharing_strategy() != "file_descriptor", reason="needs Linux")
def test_a_worker_that_dies_while_it_hands_over_a_batch_is_reported(batches_of, monkeypatch):
    # A dying process closes its connections a moment before it counts as dead. Here that moment lasts.
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "is_alive", lambda _: True)
    message = "A loader worker was killed, perhaps for lack of memory. Use fewer."
    with pytest.raises(VclError, match=message), translate_oom_errors("Use fewer."):
        list(batches_of([0, FATAL_SAMPLE, *range(10, 30)], workers=2))


def test_the_workers_end_even_if_their_shutdown_is_interrupted(batches_of, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    others = set(multiprocessing.active_children())
    batches = batches_of(range(10, 30), workers=2)
    next(batches)
    next(batches)  # Both workers have begun, and so ignore SIGTERM.
    workers = set(multiprocessing.active_children()) - others
    monkeypatch.setattr("torch.utils.data._utils.MP_STATUS_CHECK_INTERVAL", 0.01)
    monkeypatch.setattr(multiprocessing.queues.Queue, "put", interrupt)
    with pytest.raises(KeyboardInterrupt):
        batches.close()
    assert [worker.is_alive() for worker in workers] == [False, False]
