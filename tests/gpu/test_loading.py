"""What only a GPU can show of loading and augmentation."""

import multiprocessing
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import torch

from tests.kit.gpu import needs_gpu
from tests.kit.trial import CPU, build_tiny_recipe
from vclcli.core.transfer import to_device
from vclcli.core.views import VIEWS
from vclcli.data.augment.apply import apply_augmentation, plan_augmentation
from vclcli.data.augment.params import AugmentSettings, sample_augment_params
from vclcli.data.loading.samplers import SAMPLERS
from vclcli.data.store.prepared import PreparedData
from vclcli.support.errors import VclError
from vclcli.training.batches import build_train_loader
from vclcli.training.device import choose_device, translate_oom_errors

pytestmark = needs_gpu


def build_loader(data, device, sampler="anywhere", views=("rgb",), **settings):
    recipe, samples = build_tiny_recipe("quick", **settings), PreparedData.open(data).samples("train")
    return build_train_loader(recipe, samples, SAMPLERS[sampler](2), [VIEWS[v]() for v in views], device)


def read_clips(loader, device):
    with closing(loader.iter_from(0, device, torch.float32)) as stream:
        batches = list(islice(stream, 12))  # All are held, so a buffer that was reused too soon would show.
    return [(batch.clips, batch.second_view_clips, batch.samples, batch.seconds) for batch in batches]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.bfloat16, 2e-2)])
def test_augmentation_equals_the_cpus(dtype, tolerance):
    gpu, rng = choose_device("cuda"), np.random.default_rng(0)
    pixels = torch.from_numpy(rng.integers(256, size=(64, 60, 3, 4, 81), dtype=np.uint8))
    drawn = sample_augment_params(AugmentSettings(), np.tile([60, 81], (64, 1)), rng)
    plan, uploaded = to_device((plan_augmentation(drawn, 81, 48, gpu, dtype), pixels), gpu)
    errors = (plan.apply(uploaded).cpu() - apply_augmentation(pixels, drawn, 48)).abs()
    assert errors.max() < tolerance
    assert errors.mean() < 1e-3


@pytest.mark.parametrize("place", ["gpu", "host", "disk", "workers"])
@pytest.mark.parametrize("sampler", ["anywhere", "speed"])
def test_a_batch_is_the_cpus_wherever_the_frames_are(monkeypatch, twenty, sampler, place):
    gpu, views = choose_device("cuda"), ("difference", "flow")
    if place == "host":
        monkeypatch.setattr("vclcli.training.memory._measure_free_gpu_bytes", lambda _: 10**5)
    machine = {"disk": {"memory_gb": 0, "workers": 0}, "workers": {"memory_gb": 0, "workers": 2}}
    loader = build_loader(twenty, gpu, sampler, views, **machine.get(place, {}))
    assert (bool(loader.resident), loader.in_memory) == (place == "gpu", place in ("gpu", "host"))
    expected = read_clips(build_loader(twenty, CPU, sampler, views), CPU)
    torch.testing.assert_close(read_clips(loader, gpu), expected, atol=2e-3, rtol=0, check_device=False)


def test_compiling_the_augmentation_changes_no_batch(twenty):
    gpu = choose_device("cuda")
    compiled, eager = (read_clips(build_loader(twenty, gpu, compile=flag), gpu) for flag in (True, False))
    torch.testing.assert_close(compiled, eager, atol=1e-4, rtol=0)


def test_a_killed_worker_gets_a_message_and_ends_the_others(twenty):
    gpu, others = choose_device("cuda"), set(multiprocessing.active_children())
    stream = build_loader(twenty, gpu, memory_gb=0, workers=2).iter_from(0, gpu, torch.float32)
    next(stream)
    workers = list(set(multiprocessing.active_children()) - others)

    def kill_and_read_on():
        workers[0].kill()
        list(islice(stream, 100))

    with (
        pytest.raises(VclError, match="A loader worker was killed"),
        translate_oom_errors(""),
        closing(stream),
    ):
        kill_and_read_on()
    assert not any(worker.is_alive() for worker in workers)
