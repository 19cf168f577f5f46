"""A search on GPUs gives the CPU's answers, whatever the GPUs do. Stand-ins on the CPU play their part."""

import contextlib
import weakref
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
import torch

import vclcli
from tests.kit.search import assert_ranked_as_in_float32, both_kinds, record_gpu_warnings
from vclcli.inference.model import VideoModel
from vclcli.inference.search import gpus, index, ivf, mirror
from vclcli.inference.search.flat import bound_half_precision_error
from vclcli.inference.search.gallery import FaissGallery, build_exact_gallery
from vclcli.inference.search.ivf import IvfIndex
from vclcli.inference.search.knn import l2_normalize
from vclcli.inference.search.shards import get_max_gpu_k

DIMENSIONS = 32
OUT_OF_MEMORY = (
    "Error in virtual void* faiss::gpu::StandardGpuResourcesImpl::allocMemory(const AllocRequest&) at "
    "/faiss/gpu/StandardGpuResources.cpp:577: Error: 'err == cudaSuccess' failed: StandardGpuResources: "
    "alloc fail type FlatData dev 0 size 1024 bytes (cudaMalloc error out of memory [2])\n"
)
NO_KERNELS = (
    "Faiss assertion 'err__ == cudaSuccess' failed in void faiss::gpu::runL2Norm() at "
    "/faiss/gpu/impl/L2Norm.cu:257; details: CUDA error 209 no kernel image is available for execution"
)
run_real_trial = gpus._run_trial.__wrapped__


def to_half(vectors):
    return vectors.astype(np.float16).astype(np.float32)


class StandInIndex:
    """Wraps an index on the CPU, with the rounding and the limits of one on a GPU."""

    def __init__(self, machine, wrapped, *, half):
        self.wrapped = wrapped
        self._machine = machine
        self._round = to_half if half else np.asarray
        self._max_k = 2048 if half else 512
        machine.indexes.add(self)
        machine.uploaded += wrapped.ntotal

    ntotal = property(lambda self: self.wrapped.ntotal)
    cp = property(lambda self: self.wrapped.cp)

    def train(self, vectors):
        self._machine.use("train")
        self.wrapped.train(vectors)

    def add(self, vectors):
        self._machine.use("add")
        self._machine.uploaded += len(vectors)
        self.wrapped.add(self._round(vectors))

    def add_with_ids(self, vectors, ids):
        self._machine.use("add")
        self._machine.uploaded += len(ids)
        self.wrapped.add_with_ids(vectors, ids)

    def search(self, queries, k):
        assert k <= self._max_k, "FAISS would abort."
        self._machine.use("search")
        return self.wrapped.search(self._round(queries), k)


class StandInMachine:
    """Two GPUs. `calls` lists what they were asked, and `errors` maps a position in it to a failure."""

    def __init__(self):
        self.free_bytes = [2**34, 2**34]
        self.trial_failures = ["", ""]
        self.errors = {}
        self.calls = []
        self.uploaded = 0
        self.indexes = weakref.WeakSet()

    def leave_room(self, *num_bytes):
        self.free_bytes = [int((gpus.SCRATCH_BYTES + each) / gpus._USABLE_SHARE) + 1 for each in num_bytes]

    def use(self, call):
        self.calls.append(call)
        if message := self.errors.get(len(self.calls) - 1):
            raise RuntimeError(message)


@pytest.fixture
def machine(monkeypatch):
    machine = StandInMachine()

    def create_flat_index(_, dimensions):
        return StandInIndex(machine, faiss.IndexFlatIP(dimensions), half=True)

    def upload_ivf_index(_, source):
        assert source.nprobe <= 2048
        return StandInIndex(machine, faiss.clone_index(source), half=False)

    resources = SimpleNamespace(setTempMemory=lambda _: None, setPinnedMemory=lambda _: None)
    monkeypatch.setattr(faiss, "StandardGpuResources", lambda: resources, raising=False)
    monkeypatch.setattr(faiss, "index_gpu_to_cpu", lambda copy: copy.wrapped, raising=False)
    monkeypatch.setattr(gpus.Gpu, "create_flat_index", create_flat_index)
    monkeypatch.setattr(gpus.Gpu, "upload_ivf_index", upload_ivf_index)
    monkeypatch.setattr(gpus, "_run_trial", lambda number: machine.trial_failures[number])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(machine.free_bytes))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda number: (machine.free_bytes[number], 2**34))
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    return machine


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    return record_gpu_warnings(monkeypatch)


def make_vectors(count, seed=0):
    return l2_normalize(np.random.default_rng(seed).standard_normal((count, DIMENSIONS)))


def make_galleries(kind, vectors):
    """Returns two galleries of the same vectors. The first may use the GPUs."""
    if kind == "flat":
        return build_exact_gallery(vectors, 0), build_exact_gallery(vectors, None)
    built = IvfIndex.build(vectors).faiss_index
    return FaissGallery(faiss.clone_index(built), 0), FaissGallery(built, None)


def assert_same_answers(galleries, queries, k, device):
    found, expected = (gallery.search(queries, k) for gallery in galleries)
    assert (found.device, expected.device) == (device, "cpu")
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-6, rtol=0)
    np.testing.assert_array_equal(np.sort(found.ids), np.sort(expected.ids))


@both_kinds
def test_the_index_is_uploaded_once_and_follows_additions_and_removals(machine, warnings, kind):
    vectors, added = make_vectors(1000), make_vectors(5, seed=1)
    galleries = make_galleries(kind, vectors)
    assert_same_answers(galleries, vectors[:1], 5, "cuda:0")
    nearest = galleries[1].search(vectors[:1], 60).ids[0]
    for gallery in galleries:
        gallery.add(added, np.arange(1000, 1005))
        gallery.remove(np.append(nearest, 1002))
    assert_same_answers(galleries, np.concatenate([vectors[:3], added]), 5, "cuda:0")
    assert machine.uploaded == 1005

    for gallery in galleries:
        gallery.remove(np.arange(500))
    assert not machine.indexes
    assert_same_answers(galleries, added, 5, "cuda:0")
    assert not warnings


@pytest.mark.parametrize(("num_copies", "device"), [(100, "cuda:0"), (2500, "cuda:0,cpu")])
def test_near_duplicates_that_half_precision_confuses_are_ranked_as_in_float32(machine, num_copies, device):
    others = make_vectors(3000)
    copies = l2_normalize(others[0] + 2e-4 * make_vectors(num_copies, seed=1))
    vectors = np.concatenate([others[1:], copies])
    queries = np.stack([l2_normalize(others[:1] + others[1:2] / 2)[0], -others[0], np.zeros_like(others[0])])
    scores, best_scores = assert_ranked_as_in_float32(vectors, queries, 3e-7, device)
    np.testing.assert_allclose(scores, best_scores, atol=3e-7, rtol=0)


def test_the_bound_on_half_precision_holds_closely_when_every_component_is_rounded_down():
    component = np.nextafter(np.float32(2**-4 * (1 + 2**-11)), np.float32(0))
    vector = np.full((1, 255), component, np.float32)
    error = (vector @ vector.T - to_half(vector) @ to_half(vector).T).item()
    assert error <= bound_half_precision_error(vector).item() < 1.1 * error


@both_kinds
def test_an_index_too_large_for_one_gpu_is_spread_over_those_that_work(machine, warnings, kind):
    machine.leave_room(15_000, 2**30, 2**30, 2**30)
    machine.trial_failures = ["", NO_KERNELS, "", ""]
    vectors, added = make_vectors(1000), make_vectors(3, seed=1)
    galleries = make_galleries(kind, vectors)
    assert_same_answers(galleries, vectors, 5, "cuda:0,cuda:2")
    assert (machine.uploaded, len(machine.indexes)) == (1000, 2)
    assert [warning.partition(".")[0] for warning in warnings] == [
        "FAISS cannot use cuda:1: the installed FAISS has no kernels for it"
    ]
    for gallery in galleries:
        gallery.add(added, np.arange(1000, 1003))
        gallery.remove(np.array([0, 999]))
    assert_same_answers(galleries, np.concatenate([vectors[[0, 999]], added]), 5, "cuda:0,cuda:2")

    machine.free_bytes[2] = 0
    assert_same_answers(galleries, added, 5, "cpu")
    assert "cuda:2: it has too little free memory" in warnings[1]


def test_the_parts_of_an_approximate_index_hold_each_vector_once():
    whole = IvfIndex.build(make_vectors(1000)).faiss_index
    parts = [ivf.select_ivf_rows(whole, slice(*rows)) for rows in [(0, 400), (400, 403), (403, 1000)]]
    found = []
    for part in parts:
        part.nprobe = part.nlist
        found += [each for each in part.search(make_vectors(1), 1000)[1][0] if each >= 0]
    assert sorted(found) == list(range(1000))


@pytest.mark.parametrize(
    ("kind", "k", "device"),
    [("flat", 1500, "cuda:0"), ("flat", 2049, "cpu"), ("ivf", 500, "cuda:0"), ("ivf", 513, "cpu")],
)
def test_the_cpu_takes_a_k_beyond_the_gpus_limit(machine, warnings, kind, k, device):
    assert_same_answers(make_galleries(kind, make_vectors(2200)), make_vectors(2, seed=1), k, device)
    assert not warnings


def test_a_query_whose_cells_hold_too_few_vectors_probes_them_all(machine):
    vectors = make_vectors(400)
    built = IvfIndex.build(vectors).faiss_index
    built.nprobe = 1
    found = FaissGallery(built, 0).search(vectors[:2], 100)
    assert (found.ids[:, 0].tolist(), found.ids.min() >= 0, found.device) == ([0, 1], True, "cpu")


@pytest.mark.parametrize(
    ("dimensions", "nprobe", "max_k"), [(512, 2048, 512), (512, 2049, 0), (4096, 8, 256), (6100, 8, 0)]
)
def test_the_limit_on_k_of_an_approximate_index(dimensions, nprobe, max_k):
    approximate = faiss.index_factory(dimensions, "IVF4,SQ8", faiss.METRIC_INNER_PRODUCT)
    approximate.nprobe = nprobe
    assert get_max_gpu_k(approximate) == max_k


@both_kinds
@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("trial_failures", [NO_KERNELS] * 2, "the installed FAISS has no kernels for it"),
        ("free_bytes", [2**30] * 2, "it has too little free memory"),
        ("errors", dict.fromkeys(range(9), OUT_OF_MEMORY), "it has too little free memory"),
        ("errors", dict.fromkeys(range(9), "Error in f() at /a/b.cu:7: unheard of"), "unheard of"),
    ],
)
def test_a_gpu_that_fails_is_reported_once_and_left_alone(machine, warnings, kind, attribute, value, cause):
    setattr(machine, attribute, value)
    vectors = make_vectors(300)
    for galleries in (make_galleries(kind, vectors), make_galleries(kind, vectors)):
        for _ in range(3):
            assert_same_answers(galleries, vectors[:4], 5, "cpu")
        assert not machine.indexes
    assert len(machine.calls) == (2 if attribute == "errors" else 0)
    assert warnings == [f"FAISS cannot use cuda:0: {cause}. The search goes on without it, more slowly."]


def test_a_gpu_that_was_full_during_an_addition_is_used_again_later(machine, monkeypatch, warnings):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(mirror, "time", clock)
    vectors, added = make_vectors(300), make_vectors(2, seed=1)
    galleries = make_galleries("flat", vectors)
    assert_same_answers(galleries, added, 5, "cuda:0")
    machine.errors = {len(machine.calls) + 1: OUT_OF_MEMORY}
    for gallery in galleries:
        gallery.add(added, np.array([300, 301]))
    assert_same_answers(galleries, added, 5, "cpu")
    clock.monotonic = lambda: 61
    assert_same_answers(galleries, added, 5, "cuda:0")
    assert len(warnings) == 1


@pytest.mark.parametrize("failing_call", [None, 0, 2], ids=["never", "training", "filling"])
def test_the_approximate_index_is_built_on_the_gpu_as_far_as_it_works(
    machine, monkeypatch, warnings, failing_call
):
    monkeypatch.setattr(ivf, "_GPU_CHUNK_BYTES", 400 * DIMENSIONS)
    machine.errors = {failing_call: OUT_OF_MEMORY}
    vectors = make_vectors(1000)
    built, expected = IvfIndex.build(vectors, 0), IvfIndex.build(vectors)
    assert machine.calls == ["train", "add", "add", "add"][: 3 if failing_call == 2 else 4]
    assert len(warnings) == (failing_call is not None)
    np.testing.assert_array_equal(*(faiss.serialize_index(each.faiss_index) for each in (built, expected)))


def test_a_trial_that_aborts_or_hangs_ends_only_its_own_process(monkeypatch, tmp_path):
    program = tmp_path / "trial.py"
    monkeypatch.setattr(gpus, "_TRIAL_PROGRAM", program)
    program.write_text(f"import os, sys; print({NO_KERNELS!r}, file=sys.stderr, flush=True); os.abort()")
    assert run_real_trial(0) == NO_KERNELS
    program.write_text("")
    assert run_real_trial(0) == ""
    program.write_text("import time; time.sleep(60)")
    monkeypatch.setattr(gpus, "_TRIAL_SECONDS", 0.05)
    assert "took over" in run_real_trial(0)


def test_the_real_trial_fails_with_a_cause_where_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    failure = gpus._describe_error(run_real_trial(0))
    assert "GPU" in failure or "CUDA" in failure


@pytest.mark.parametrize("max_exact_samples", [100, 1], ids=["flat", "ivf"])
def test_results_name_the_device_that_searched(
    vcl, request, monkeypatch, library, data, run, max_exact_samples
):
    monkeypatch.setattr(index, "MAX_EXACT_SAMPLES", max_exact_samples)
    query = library / "test/cat/cat4.mp4"
    on = ("retrieve", "--data", data, "--checkpoint", run, "--device", "cpu")
    assert "Searched on cpu." in vcl(*on, "--query", query).stderr

    machine = request.getfixturevalue("machine")
    monkeypatch.setattr(VideoModel, "gpu", 0)
    assert {row["device"] for row in vcl(*on, "--query", query, "--k", 2, "--json").rows} == {"cuda:0"}
    assert vcl(*on, "--json").json["device"] == "cuda:0"
    machine.free_bytes = [0, 0]
    assert vclcli.retrieve(data, run, device="cpu").device == "cpu"
