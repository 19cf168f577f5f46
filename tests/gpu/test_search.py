"""FAISS on a real GPU gives the CPU's answers. No test fills the GPU, which others may be using."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
import torch

import vclcli
from tests.kit.gpu import needs_gpu
from tests.kit.search import assert_ranked_as_in_float32, both_kinds, record_gpu_warnings
from vclcli.inference.search import gpus, index, ivf
from vclcli.inference.search.flat import bound_half_precision_error, build_flat_index
from vclcli.inference.search.formats import IvfDescription, read_faiss_index, write_faiss_index
from vclcli.inference.search.gallery import FaissGallery, build_exact_gallery
from vclcli.inference.search.ivf import IvfIndex
from vclcli.inference.search.knn import l2_normalize
from vclcli.inference.search.shards import ShardedIndex, get_max_gpu_k

pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    """The warnings so far. A test must take out those that it expects."""
    logged = record_gpu_warnings(monkeypatch)
    yield logged
    assert not logged


def make_vectors(count, dimensions=64, seed=0):
    return l2_normalize(np.random.default_rng(seed).standard_normal((count, dimensions), np.float32))


def make_galleries(kind, vectors):
    """Returns two galleries of the same vectors. The first may use the GPU."""
    if kind == "flat":
        return build_exact_gallery(vectors, 0), build_exact_gallery(vectors, None)
    built = IvfIndex.build(vectors).faiss_index
    built.nprobe = built.nlist  # Otherwise rounding could decide which cell is probed last.
    return FaissGallery(faiss.clone_index(built), 0), FaissGallery(built, None)


def assert_same_answers(galleries, queries, k, device):
    found, expected = (gallery.search(queries, k) for gallery in galleries)
    assert found.device == device
    np.testing.assert_allclose(found.scores, expected.scores, atol=3e-6, rtol=0)
    # Neighbours whose scores differ only by rounding may change places, also with the one after the last.
    wider = galleries[1].search(queries, k + 1)
    is_apart = -np.diff(wider.scores, axis=1, prepend=2) > 1e-5
    is_certain = is_apart[:, :-1] & is_apart[:, 1:]
    np.testing.assert_array_equal(found.ids[is_certain], expected.ids[is_certain])


@both_kinds
def test_the_index_stays_on_the_gpu_through_additions_and_removals(monkeypatch, kind):
    vectors, added = make_vectors(3000), make_vectors(5, seed=1)
    galleries = make_galleries(kind, vectors)
    assert_same_answers(galleries, vectors[:1], 10, "cuda:0")
    monkeypatch.delattr("vclcli.inference.search.mirror.ShardedIndex")  # A second upload would need it.
    nearest = galleries[1].search(vectors[:1], 60).ids[0]
    for gallery in galleries:
        gallery.add(added[:3], np.arange(3000, 3003))
        gallery.add(added[3:], np.arange(3003, 3005))
        gallery.remove(np.append(nearest, 3002))
    assert_same_answers(galleries, np.concatenate([vectors[:300], added]), 10, "cuda:0")


@pytest.mark.parametrize("dimensions", [3, 255, 2048])
def test_half_precision_stays_within_its_bound(dimensions):
    # Each component of this vector lies just below the point from which it would be rounded up.
    component = np.float32(2.0 ** -np.ceil(np.log2(dimensions) / 2) * (1 + 0.99 * 2**-11))
    vectors = np.concatenate([np.full((1, dimensions), component), make_vectors(1000, dimensions)])
    queries = vectors[:100]
    scores, ids, _ = ShardedIndex(build_flat_index(vectors), 0).search(queries, 1001)
    errors = np.abs(scores - np.take_along_axis(queries.astype(np.float64) @ vectors.T, ids, 1))
    assert (errors <= bound_half_precision_error(queries)[:, None]).all()
    assert errors.max() > 1e-4


@pytest.mark.parametrize(("num_copies", "device"), [(500, "cuda:0"), (3000, "cuda:0,cpu")])
def test_near_duplicates_are_ranked_as_in_float32(num_copies, device):
    others = make_vectors(5000)
    vectors = np.concatenate([others[1:], l2_normalize(others[0] + 3e-4 * make_vectors(num_copies, seed=1))])
    queries = np.concatenate([l2_normalize(others[0] + others[1:9] / 2), -others[:1]])
    assert_ranked_as_in_float32(vectors, queries, 1e-6, device)


@pytest.mark.parametrize(
    ("kind", "ks"), [("flat", {1500: "cuda:0", 2049: "cpu"}), ("ivf", {512: "cuda:0", 513: "cpu"})]
)
def test_any_k_is_answered(kind, ks):
    galleries = make_galleries(kind, make_vectors(3000))
    for k, device in ks.items():
        assert_same_answers(galleries, make_vectors(3, seed=1), k, device)


@pytest.mark.parametrize("dimensions", [3072, 4096, 5952])
def test_the_largest_k_of_a_wide_approximate_index_fits_in_shared_memory(dimensions):
    vectors = make_vectors(600, dimensions)
    approximate = faiss.index_factory(dimensions, "IVF2,SQ8", faiss.METRIC_INNER_PRODUCT)
    approximate.train(vectors)
    approximate.add(vectors)
    approximate.nprobe = 2
    found = FaissGallery(approximate, 0).search(vectors[:3], get_max_gpu_k(approximate))
    assert (found.ids[:, 0].tolist(), found.device) == ([0, 1, 2], "cuda:0")


def test_any_number_of_cells_is_probed():
    vectors = make_vectors(4200, 8)
    approximate = faiss.index_factory(8, "IVF2100,SQ8", faiss.METRIC_INNER_PRODUCT)
    approximate.cp.min_points_per_centroid = 1
    approximate.train(vectors)
    approximate.add(vectors)
    for nprobe, device in {1: "cpu", 2048: "cuda:0", 2049: "cpu"}.items():  # One cell holds too few.
        approximate.nprobe = nprobe
        galleries = FaissGallery(approximate, 0), FaissGallery(approximate, None)
        assert_same_answers(galleries, vectors[:3], 30, device)


@both_kinds
@pytest.mark.parametrize(
    "second_gpu",
    [0, pytest.param(1, marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs"))],
)
def test_two_shards_answer_as_one_index(monkeypatch, kind, second_gpu):
    rooms = [100_000, 2**30]
    measure_room = gpus._measure_room
    monkeypatch.setattr(gpus, "_list_gpus", lambda _: [0, second_gpu])
    monkeypatch.setattr(gpus, "_measure_room", lambda *given: min(measure_room(*given), rooms.pop(0)))
    vectors, added = make_vectors(3000), make_vectors(3, seed=1)
    galleries = make_galleries(kind, vectors)
    device = "cuda:0,cuda:1" if second_gpu else "cuda:0"
    assert_same_answers(galleries, vectors[::10], 10, device)
    assert not rooms
    for gallery in galleries:
        gallery.add(added, np.arange(3000, 3003))
        gallery.remove(np.array([0, 2999]))
    assert_same_answers(galleries, np.concatenate([vectors[[0, 2999]], added]), 10, device)


def test_an_index_built_on_the_gpu_is_stored_and_updated_as_any_other(monkeypatch, tmp_path):
    monkeypatch.setattr(ivf, "_GPU_CHUNK_BYTES", 2000 * 64)
    vectors = l2_normalize(make_vectors(40, seed=1).repeat(140, axis=0) + make_vectors(5600))
    vectors = np.random.default_rng(0).permutation(vectors)
    with monkeypatch.context() as patch:
        for method in ("train", "add_with_ids"):
            patch.setattr(faiss.IndexIVFScalarQuantizer, method, None)
        built = IvfIndex.build(vectors[:5000], 0)
        updated = built.update(vectors, np.append(np.arange(5000), np.full(600, -1)), 0)
    write_faiss_index(tmp_path / "a", updated.faiss_index, IvfDescription("", "", updated.recall))
    stored = read_faiss_index(tmp_path / "a")
    assert (type(stored), stored.ntotal) == (faiss.IndexIVFScalarQuantizer, 5600)
    assert updated.recall > 95
    assert stored.search(vectors[::7], 1)[1][:, 0].tolist() == list(range(0, 5600, 7))


def test_a_failed_allocation_is_reported_and_leaves_the_gpu_usable(monkeypatch, warnings):
    upload = gpus.Gpu.upload_ivf_index

    def ask_for_too_much(gpu, source):
        # The first cell alone wants more than the GPU has, so nothing is taken.
        upload(gpu, source).reserveMemory(2 * torch.cuda.mem_get_info(0)[1] // source.d * source.nlist)

    vectors = make_vectors(1000)
    monkeypatch.setattr(gpus.Gpu, "upload_ivf_index", ask_for_too_much)
    assert_same_answers(make_galleries("ivf", vectors), vectors[:5], 10, "cpu")
    assert "cuda:0: it has too little free memory" in warnings.pop()
    assert_same_answers(make_galleries("flat", vectors), vectors[:5], 10, "cuda:0")
    assert torch.ones(3, device="cuda:0").sum().item() == 3


def test_a_gpu_without_kernels_is_reported_and_the_cpu_answers(monkeypatch, warnings):
    torch.zeros(1, device="cuda:0")  # The driver reads its variables as it starts, so only the child obeys.
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")  # It then ignores compiled kernels,
    monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", "1")  # and may not compile any.
    monkeypatch.setattr(gpus, "_run_trial", gpus._run_trial.__wrapped__)
    vectors = make_vectors(1000)
    assert_same_answers(make_galleries("flat", vectors), vectors[:5], 10, "cpu")
    assert "FAISS cannot use cuda:0" in warnings.pop()


@pytest.mark.parametrize("max_exact_samples", [100, 1], ids=["flat", "ivf"])
def test_threads_share_a_searcher_on_the_gpu(monkeypatch, library, data, run, max_exact_samples):
    monkeypatch.setattr(index, "MAX_EXACT_SAMPLES", max_exact_samples)
    queries = sorted(library.glob("test/*/*.mp4"))
    with vclcli.Searcher(vclcli.load(run, device="cuda:0"), data) as searcher, ThreadPoolExecutor(4) as pool:
        expected = [searcher.query(query, k=3) for query in queries]
        assert list(pool.map(lambda query: searcher.query(query, k=3), queries * 2)) == expected * 2
    assert {match.device for matches in expected for match in matches} == {"cuda:0"}


def test_recall_is_measured_on_the_gpu(data, run):
    assert vclcli.retrieve(data, run, device="cuda:0").device == "cuda:0"
