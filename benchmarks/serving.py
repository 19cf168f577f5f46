"""Measures `vcl serve` over HTTP on a million segments: a search by a stored clip, and 8 clients at once.

The set is one generated recording under many names, so that thumbnails and excerpts are real. Its index holds
the synthetic vectors of `searching.py`. The peer is FAISS's exact search of those vectors, with no server.
"""

import argparse
import http.client
import json
import math
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from measure import benchmark_folder, check_at_least, check_at_most, report_figure, use_workspace
from searching import GALLERY_SIZE, generate_vectors, measure_query_milliseconds

import vclcli
from vclcli.data.store.manifest import MANIFEST_COLUMNS, read_table, write_table
from vclcli.data.store.prepared import MANIFEST_FILE, PreparedData
from vclcli.inference.search.division import SetLayout
from vclcli.inference.search.gallery import build_exact_gallery
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.media.write import write_mp4
from vclcli.tasks.demo.moving_shapes import MOTIONS, draw_moving_shapes

RECORDING_SECONDS = 1000
FRAME_RATE = 2
SEGMENT_SECONDS = 10
QUERY_SECONDS = 4  # This is the length of a query among windows. Among segments, a query is one of them.
TIMED_QUERIES = 200
CLIENTS = 8
ROUNDS = 12
THUMBNAILS = 4  # A client loads this many after each search.


class Client:
    """A connection that stays open, as a browser's does. It times each route, and counts the failures."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self.milliseconds: dict[str, list[float]] = defaultdict(list)
        self.errors: Counter[str] = Counter()

    def call(self, route: str, body: object = None, **query: object) -> Any:
        """Sends a GET, or a POST if there is a body. It returns the reply's JSON, or None if it has none."""
        start = time.perf_counter()
        try:
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            headers = {"Content-Type": "application/json"}
            self._connection.request(method, f"/api/{route}?{urlencode(query)}", content, headers)
            reply = self._connection.getresponse()
            answer = reply.read()
        except (OSError, http.client.HTTPException) as error:
            self.errors[f"{route}: {error!r}"] += 1
            self._connection.close()
            return None
        self.milliseconds[route].append(1000 * (time.perf_counter() - start))
        if reply.status != 200:
            self.errors[f"{route}: {reply.status} {answer[:200]!r}"] += 1
            return None
        return json.loads(answer) if reply.headers["Content-Type"] == "application/json" else None

    def close(self) -> None:
        """Ends the connection."""
        self._connection.close()


class Footage(NamedTuple):
    """The recordings of the set, and the length of a query in seconds."""

    paths: list[str]
    query_seconds: int

    def draw_clip(self, rng: np.random.Generator) -> dict[str, object]:
        """Returns a random stored clip."""
        start = SEGMENT_SECONDS * int(rng.integers(RECORDING_SECONDS // SEGMENT_SECONDS))
        path = self.paths[rng.integers(len(self.paths))]
        return {"path": path, "start": start, "end": start + self.query_seconds}


def build_set(folder: Path, of_windows: bool) -> None:
    """Writes the prepared set `data`, and the run `run` with an index of a million segments or windows."""
    frames = cycle(draw_moving_shapes(next(iter(MOTIONS)), np.random.default_rng(0)))
    source = folder / "recording.mp4"
    write_mp4(source, islice(frames, RECORDING_SECONDS * FRAME_RATE), FRAME_RATE)
    data = PreparedData.open(vclcli.prepare(source, folder / "data", overwrite=True).data)
    model = vclcli.load(vclcli.pretrain("cpc", data.folder, folder / "run", steps=1, overwrite=True).run)

    seconds = SetLayout(model, data).step if of_windows else SEGMENT_SECONDS
    (row,) = read_table(data.folder / MANIFEST_FILE, MANIFEST_COLUMNS).to_dict("records")
    rows = []
    (folder / "videos").mkdir()
    for number in range(math.ceil(GALLERY_SIZE * seconds / RECORDING_SECONDS)):
        path, key = folder / f"videos/{number:05}.mp4", f"{row['entry'][:2]}{number:05}"
        path.symlink_to(source)
        data.store.get_path(key).symlink_to(data.store.get_path(row["entry"]))
        rows.append((row | {"path": str(path), "entry": key}).values())
    write_table(data.folder / MANIFEST_FILE, MANIFEST_COLUMNS, rows)

    layout = SetLayout(model, PreparedData.open(data.folder))
    samples = layout.divide(layout.takes)[1] if of_windows else layout.samples
    assert (len(samples), layout.prefers_windows) == (GALLERY_SIZE, of_windows)
    index = EmbeddingIndex(model, layout.data, "video", samples, of_windows=of_windows)
    index.add(samples, generate_vectors(GALLERY_SIZE))
    index.build_gallery(exact=False)


@contextmanager
def start_server(folder: Path, labels: Path) -> Iterator[str]:
    """Runs `vcl serve` in a process of its own, and yields its address."""
    flags = [
        "--data",
        folder / "data",
        "--checkpoint",
        folder / "run",
        "--labels",
        labels,
        "--port=0",
        "--json",
    ]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "vclcli", "serve", *flags], stdout=subprocess.PIPE
    ) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            report_figure("seconds to start", time.perf_counter() - start)
            yield url
            report_figure("the server's memory, in MB", psutil.Process(process.pid).memory_info().rss / 1e6)
        finally:
            process.send_signal(signal.SIGTERM)


def check_one_client(url: str, footage: Footage, exact_ms: float) -> list[bool]:
    """Times searches by stored clips, one after another."""
    rng = np.random.default_rng(0)
    with closing(Client(url)) as client:
        for _ in range(TIMED_QUERIES):
            client.call("info")
            assert len(client.call("search", {"like": [footage.draw_clip(rng)]})) == 24, client.errors
        for _ in range(2):
            client.call("proposals", {})
    searches, (first_proposal, next_proposal) = (
        client.milliseconds["search"],
        client.milliseconds["proposals"],
    )
    report_figure("FAISS's exact search, with no server, in ms", exact_ms)
    report_figure("a request that does no work, in ms", np.median(client.milliseconds["info"]))
    report_figure("the first proposals, in ms", first_proposal)
    report_figure("the next proposals, in ms", next_proposal)
    report_figure("a search by a stored clip, median in ms", np.median(searches))
    return [
        check_at_most("a search by a stored clip, 95th percentile in ms", np.percentile(searches, 95), 100),
        check_at_least("times the speed of exact search", exact_ms / np.median(searches), 1),
    ]


def use_the_page(url: str, footage: Footage, number: int) -> Client:
    """Searches, loads thumbnails, plays a result, labels it and asks for proposals, with no pause."""
    rng = np.random.default_rng([1, number])
    with closing(Client(url)) as client:
        for turn in range(ROUNDS):
            results = client.call("search", {"like": [footage.draw_clip(rng)]}) or []
            stretches = [{key: result[key] for key in ("path", "start", "end")} for result in results]
            for stretch in stretches[:THUMBNAILS]:
                client.call("thumbnail", **stretch)
            for stretch in stretches[:1]:
                client.call("excerpt", **stretch)
                client.call("labels", {"add": [stretch | {"label": f"class {number}"}]})
            if turn % 6 == 0:
                client.call("proposals", {})
    return client


def check_many_clients(url: str, footage: Footage, labels: Path) -> list[bool]:
    """Lets several clients use the server at once."""
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = list(pool.map(lambda number: use_the_page(url, footage, number), range(CLIENTS)))
    for route in clients[0].milliseconds:
        times = [each for client in clients for each in client.milliseconds[route]]
        median, most = np.median(times), max(times)
        print(
            f"{CLIENTS} clients, {route}: {len(times)} requests, median {median:.0f} ms, most {most:.0f} ms"
        )
    errors = sum((client.errors for client in clients), Counter())
    for error, count in errors.items():
        print(f"{count} times: {error}")
    saved = len(labels.read_text().splitlines()) - 1
    return [
        check_at_most(f"errors of {CLIENTS} clients at once", errors.total(), 0),
        check_at_least("labels in the file", saved, CLIENTS * ROUNDS),
    ]


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", action="store_true", help="Search for moments among a million windows.")
    parser.add_argument(
        "--work", type=Path, help="Keep the set and its index in this folder, and reuse them."
    )
    options = parser.parse_args()
    with benchmark_folder() as temporary:
        folder = (options.work or temporary).absolute() / ("windows" if options.windows else "segments")
        use_workspace(folder / "workspace")
        if not list(folder.glob("run/indexes/*.keys")):
            build_set(folder, options.windows)
        vectors = generate_vectors(GALLERY_SIZE)
        exact_ms = measure_query_milliseconds(build_exact_gallery(vectors, gpu=None).search, vectors, count=5)
        del vectors
        paths = PreparedData.open(folder / "data").paths
        footage = Footage(paths, QUERY_SECONDS if options.windows else SEGMENT_SECONDS)
        labels = temporary / "labels.csv"
        with start_server(folder, labels) as url:
            met = check_one_client(url, footage, exact_ms) + check_many_clients(url, footage, labels)
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
