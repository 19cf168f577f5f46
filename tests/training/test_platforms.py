"""What macOS and Windows lack. No such machine runs these tests, so they go by torch's own tables."""

import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torchgen
import yaml
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import adaptive_avg_pool3d, normalize
from torch.utils._python_dispatch import TorchDispatchMode

import vclcli
from tests.kit.commands import PRETRAIN_RECIPES, TINY
from tests.kit.trial import MethodHarness, build_tiny_recipe
from vclcli.core.backbones.adaptive_pooling import adaptive_avg_pool
from vclcli.core.knn import spherical_k_means


@cache
def without_a_kernel_for_mps():
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {each["func"].partition("(")[0]: each for each in yaml.load(path.read_text(), yaml.CSafeLoader)}

    def kernels(entry):
        return " ".join(
            [
                *entry.get("dispatch", ()),
                *entries.get(entry.get("structured_delegate"), {}).get("dispatch", ()),
            ]
        )

    return {
        name
        for name, entry in entries.items()
        if kernels(entry) and not any(each in kernels(entry) for each in ("MPS", "Composite"))
    }


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.names.add(operation.name().removeprefix("aten::"))
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("name", PRETRAIN_RECIPES)
def test_a_step_uses_only_operations_that_mps_has(twenty, name):
    assert "cudnn_convolution" in without_a_kernel_for_mps()  # the table is read rightly
    trial = MethodHarness(build_tiny_recipe(name), twenty)
    batch = trial.next_batch()
    with Operations() as used:
        trial.step(batch, progress=0.9)
    # torch picks the kernel of attention by the device.
    assert not {each for each in used.names if "attention_for_cpu" not in each} & without_a_kernel_for_mps()
    assert not any("adaptive" in each for each in used.names)  # it has them only for sizes that divide


@given(*[st.tuples(*[st.integers(1, 9)] * 3)] * 2)
def test_averaging_equals_torchs_adaptive_pooling(shape, sizes):
    maps = torch.randn(2, 3, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(adaptive_avg_pool(maps, sizes), adaptive_avg_pool3d(maps, sizes))


def test_k_means_ends_with_each_centroid_at_the_mean_of_the_points_nearest_to_it():
    points = normalize(torch.randn(60, 3, generator=torch.Generator().manual_seed(0)))
    centroids, members = spherical_k_means(points, 4, 30, seed=0)
    assert members.equal(torch.cdist(points, centroids).argmin(dim=1))
    means = torch.stack([points[members == cluster].mean(dim=0) for cluster in range(4)])
    torch.testing.assert_close(centroids, normalize(means))


def test_on_macos_nothing_loads_faiss_and_the_answers_are_the_same(monkeypatch, library, data, run):
    def answers():
        matches = vclcli.search(library / "test/cat", data, run)
        return [each.path for each in matches], vclcli.retrieve(data, run).recall, vclcli.dedupe(data)

    with_faiss = answers()
    monkeypatch.setitem(sys.modules, "faiss", None)
    for name in ("pcl", "slic"):
        vclcli.pretrain(name, data, settings=TINY | {"cluster_after": 0}, steps=3)
    vclcli.finetune(data, run, recipe="spread", labels_per_class=1, steps=1)
    monkeypatch.setattr("vclcli.inference.search.knn.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("vclcli.inference.search.index.MAX_EXACT_SAMPLES", 1)
    assert answers() == with_faiss


def test_windows_refuses_several_devices(vcl, monkeypatch, library):
    monkeypatch.setattr("vclcli.support.distributed.launch.sys", SimpleNamespace(platform="win32"))
    vcl("prepare", library, "--devices", 2).assert_fails(2, "Windows", "Leave it out")
