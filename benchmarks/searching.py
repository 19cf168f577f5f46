"""Measures the recall, speed and size of the approximate (IVF) index, against FAISS's exact search.

With `--device cuda`, the index is built on the GPU, and exact search there is measured as well. The gallery
is a million synthetic vectors of 512 dimensions, in overlapping clusters.
"""

import argparse
import logging
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import median

import faiss
import numpy as np
import torch
from measure import benchmark_folder, check_at_least, check_at_most

from vclcli.inference.search.formats import IvfDescription, read_faiss_index, write_faiss_index
from vclcli.inference.search.gallery import FaissGallery, build_exact_gallery
from vclcli.inference.search.ivf import IvfIndex
from vclcli.inference.search.knn import Ids, Neighbours, Vectors, l2_normalize
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import log
from vclcli.training.device import choose_device

GALLERY_SIZE = 1_000_000
DIMENSIONS = 512
NUM_TOPICS = 100
NUM_CLUSTERS = 20_000
NUM_CHUNKS = 100  # The vectors are generated in chunks, so that no temporary array is as large as all.
NUM_QUERIES = 10_000
CHECKED_QUERIES = 500  # These are searched exactly on the CPU as well.
TIMED_QUERIES = 20
K = 10
TIE_TOLERANCE = 1e-6  # Two sums in float32 of the same products can differ by this much.


def generate_vectors(count: int) -> Vectors:
    """Returns unit vectors (count, D), each the sum of a topic, a cluster within that topic, and noise.

    The three have the same variance, so the clusters overlap.
    """
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((NUM_TOPICS, DIMENSIONS), np.float32)
    centres = rng.standard_normal((NUM_CLUSTERS, DIMENSIONS), np.float32)
    centres += topics[rng.integers(NUM_TOPICS, size=NUM_CLUSTERS)]
    vectors = np.empty((count, DIMENSIONS), np.float32)

    def fill(chunk: Vectors, chunk_rng: np.random.Generator) -> None:
        clusters = chunk_rng.integers(NUM_CLUSTERS, size=len(chunk))
        chunk[:] = l2_normalize(centres[clusters] + chunk_rng.standard_normal(chunk.shape, np.float32))

    with ThreadPoolExecutor(available_cpu_count()) as pool:
        list(pool.map(fill, np.array_split(vectors, NUM_CHUNKS), rng.spawn(NUM_CHUNKS)))
    return vectors


def measure_query_milliseconds(
    search: Callable[[Vectors, int], object], queries: Vectors, count: int = TIMED_QUERIES
) -> float:
    """Returns the median time that a search takes to answer a single query."""
    seconds = []
    for query in queries[:count]:
        start = time.perf_counter()
        search(query[None], K)
        seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds)


def compute_recall(found_ids: Ids, true_ids: Ids) -> float:
    """Returns the share of the true neighbours (Q, K) that were found."""
    return float((found_ids[:, :, None] == true_ids[:, None]).any(axis=2).mean())


def check_approximate_index(
    vectors: Vectors, queries: Vectors, truth: Neighbours, cpu_exact_ms: float, gpu: int | None, folder: Path
) -> list[bool]:
    """Builds, stores and searches the approximate index, and returns whether it met each target."""
    path = folder / "index.faiss"
    start = time.perf_counter()
    built, reported_recall = IvfIndex.build(vectors, gpu)
    write_faiss_index(path, built, IvfDescription(model="", fingerprint="", recall=reported_recall))
    build_seconds = time.perf_counter() - start
    index = read_faiss_index(path)  # A user's search reads the index from its file.
    assert index is not None
    gallery = FaissGallery(index, gpu)
    start = time.perf_counter()
    found = gallery.search(queries[:CHECKED_QUERIES], K)
    first_seconds = time.perf_counter() - start
    milliseconds = measure_query_milliseconds(gallery.search, queries)

    print(f"built in {build_seconds:.1f} s; nprobe {index.nprobe}; reports a recall of {reported_recall}%")
    print(f"approximate on {found.device}: one query {milliseconds:.2f} ms; first call {first_seconds:.1f} s")
    met = [
        check_at_least(f"recall@{K} of unseen queries", compute_recall(found.ids, truth.ids), 0.95),
        check_at_least("times the speed of exact search on the CPU", cpu_exact_ms / milliseconds, 20),
        check_at_most("size of the index, in GB", path.stat().st_size / 1e9, 1),
    ]
    if gpu is not None:
        met.append(check_at_most("seconds to build and store the index on the GPU", build_seconds, 20))
    return met


def check_exact_search_on_gpu(vectors: Vectors, queries: Vectors, truth: Neighbours, gpu: int) -> list[bool]:
    """Searches the gallery that a `Searcher` would, and returns whether it met each target."""
    gallery = build_exact_gallery(vectors, gpu)
    start = time.perf_counter()
    gallery.search(queries[:1], K)
    print(f"exact: the first query, which tries the GPU and uploads, {time.perf_counter() - start:.1f} s")
    milliseconds = measure_query_milliseconds(gallery.search, queries)
    start = time.perf_counter()
    found = gallery.search(queries, K)
    seconds = time.perf_counter() - start

    # The peers are FAISS as it comes, in float32: with an index that stays, and with a copy for each call.
    flat = faiss.IndexFlatIP(DIMENSIONS)
    flat.add(vectors)
    resources = faiss.StandardGpuResources()
    copying_ms = measure_query_milliseconds(
        lambda batch, k: faiss.index_cpu_to_gpu(resources, gpu, flat).search(batch, k), queries, count=3
    )
    resident = faiss.index_cpu_to_gpu(resources, gpu, flat)
    resident_ms = measure_query_milliseconds(resident.search, queries)
    start = time.perf_counter()
    resident.search(queries, K)
    resident_seconds = time.perf_counter() - start
    print(f"exact on {found.device}: one query {milliseconds:.2f} ms, {len(queries):,} in {seconds:.2f} s")
    print(f"FAISS in float32: one query {resident_ms:.2f} ms, {len(queries):,} in {resident_seconds:.2f} s")
    print(f"FAISS with a copy for each call: one query {copying_ms:.0f} ms")

    # A neighbour is right if its true score is that of its rank, so either of two equal vectors is.
    checked = slice(CHECKED_QUERIES)
    true_scores = np.einsum("qkd,qd->qk", vectors[found.ids[checked]], queries[checked], dtype=np.float64)
    errors = np.maximum(abs(true_scores - truth.scores), abs(found.scores[checked] - truth.scores))
    return [
        check_at_most("milliseconds for an exact query", milliseconds, 5),
        check_at_most(f"seconds for {len(queries):,} exact queries", seconds, 2),
        check_at_most("neighbours or scores unlike those in float32", np.sum(errors > TIE_TOLERANCE), 0),
        check_at_least("times the speed of a copy for each call", copying_ms / milliseconds, 20),
    ]


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="The device to measure, such as cpu or cuda.")
    device = choose_device(parser.parse_args().device)
    gpu = device.index if device.type == "cuda" else None
    # A GPU that fails hands its work to the CPU with a warning, which must not pass for a measurement of it.
    warnings = BufferingHandler(capacity=sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.handlers = [warnings, logging.StreamHandler()]

    with benchmark_folder() as folder:
        vectors, queries = np.split(generate_vectors(GALLERY_SIZE + NUM_QUERIES), [GALLERY_SIZE])
        on_cpu = build_exact_gallery(vectors, gpu=None)
        truth = on_cpu.search(queries[:CHECKED_QUERIES], K)
        cpu_exact_ms = measure_query_milliseconds(on_cpu.search, queries, count=5)
        del on_cpu
        print(f"exact on cpu: one query {cpu_exact_ms:.0f} ms")
        met = []
        if gpu is not None:
            print(torch.cuda.get_device_name(gpu))
            met += check_exact_search_on_gpu(vectors, queries, truth, gpu)
        met += check_approximate_index(vectors, queries, truth, cpu_exact_ms, gpu, folder)
    if gpu is not None:
        met.append(check_at_most("failures of the GPU", len(warnings.buffer), 0))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
