"""Search by example."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from vclcli.support.errors import explained, require
from vclcli.support.files import StrPath, absolute, output_file, several
from vclcli.support.report import counted
from vclcli.tasks.inputs import open_data
from vclcli.tasks.loose import store_loose
from vclcli.tasks.retrieval import page
from vclcli.tasks.retrieval.index import Index
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.neighbours import nearest

_PAGE_QUERIES, _PAGE_NEIGHBOURS = 200, 20


@dataclass(frozen=True)
class Match:
    query: str
    query_start: float
    query_end: float
    rank: int
    path: str
    start: float
    end: float
    score: float  # cosine
    label: str
    split: str


@explained
def search(
    queries: StrPath | Sequence[StrPath],
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
    *,
    k: int = 5,
    html: StrPath | None = None,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
) -> list[Match]:
    """The `k` samples nearest to each video or folder of videos. A query never finds its own file."""
    require(k >= 1, "--k must be at least 1.")
    page_path = output_file(html, ".html", ".htm")
    named = several(queries)
    model = Model(checkpoint, device, weights, settings)
    prepared = open_data(data, model.checkpoint.data)
    index = Index(model, prepared)
    with TemporaryDirectory(prefix="vcl-") as store:
        videos = store_loose([*map(absolute, named)], Path(store), prepared.store_settings)
        asked = [sample for number, video in enumerate(videos) for sample in video.samples(number)]

        files = [*map(os.path.realpath, prepared.paths)]
        own = [os.path.realpath(video.path) for video in videos]
        samples_in = Counter(files[sample.video] for sample in index.samples)
        spare = max(samples_in[file] for file in own)
        scores, found = nearest(index.vectors(), model.vectors(asked), k + spare, model.gpu)

        as_typed = {absolute(name): os.fspath(name) for name in named}
        matches, rows = [], []
        for query, query_scores, numbers in zip(asked, scores.tolist(), found, strict=True):
            name = as_typed.get(videos[query.video].path, str(videos[query.video].path))
            hits = zip((index.samples[number] for number in numbers), query_scores, strict=True)
            others = [(hit, score) for hit, score in hits if files[hit.video] != own[query.video]][:k]
            cards = [page.card(prepared, hit, score) for hit, score in others]
            rows.append([page.Card(query, name, "", None), *cards[:_PAGE_NEIGHBOURS]])
            matches += [
                Match(
                    query=name,
                    query_start=query.start,
                    query_end=query.end,
                    rank=rank,
                    path=prepared.paths[hit.video],
                    start=hit.start,
                    end=hit.end,
                    score=round(score, 4),
                    label=prepared.labels[hit.video],
                    split=prepared.splits[hit.video],
                )
                for rank, (hit, score) in enumerate(others, 1)
            ]
        if page_path:
            cut = f" The first {_PAGE_QUERIES} are shown." if len(rows) > _PAGE_QUERIES else ""
            summary = (
                f"{counted(len(rows), 'query', 'queries')} in {counted(len(index.samples), 'sample')}.{cut}"
            )
            page.write(page_path, summary, rows[:_PAGE_QUERIES])
    return matches
