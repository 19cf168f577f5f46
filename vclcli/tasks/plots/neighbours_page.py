"""Writes a self-contained HTML page of queries and their nearest neighbours."""

from dataclasses import dataclass, replace
from pathlib import Path

from vclcli.data.store.samples import Sample
from vclcli.inference.search.catalogue import Hit
from vclcli.support.outputs import record_output
from vclcli.support.reporting import format_time_range
from vclcli.tasks.plots.pages import encode_thumbnail, write_page


@dataclass(frozen=True)
class _Card:
    """A query or a neighbour, as the template shows it. A sentence or an audio file has no thumbnail."""

    path: str
    file_name: str
    label: str
    score: float | None
    time: str
    thumbnail: str


class NeighboursPage:
    """Collects the rows of a page. It encodes thumbnails at once, so no decoded query has to be kept."""

    def __init__(self) -> None:
        self._rows: list[list[_Card]] = []
        self._thumbnails: dict[tuple[str, float, float], str] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add_row(
        self, query: str, sample: Sample | None, hits: list[Hit], label: str = "", *, is_photo: bool = False
    ) -> None:
        """Adds a query and its neighbours.

        Args:
            query: The query's path or sentence.
            sample: The query's frames, if it is a video or a photo.
            hits: Its neighbours, best first.
            label: The query's class. If it has one, each neighbour is marked as right or wrong.
            is_photo: Whether the query is a still picture, which has no times.
        """
        query_card = self._build_card(query, sample, label, score=None)
        row = [replace(query_card, time="") if is_photo else query_card]
        for item, score in hits:
            row.append(self._build_card(item.path, item.sample, item.label, score))
        self._rows.append(row)

    def write(self, path: Path, summary: str) -> None:
        """Writes the page, with `summary` under its title."""
        write_page(path, __package__, "neighbours_page.html", summary=summary, rows=self._rows)
        record_output(path)

    def _build_card(self, path: str, sample: Sample | None, label: str, score: float | None) -> _Card:
        time = thumbnail = ""
        if sample is not None:
            key = (path, sample.start, sample.end)
            if key not in self._thumbnails:
                self._thumbnails[key] = encode_thumbnail(sample)
            time = format_time_range(sample.start, sample.end)
            thumbnail = self._thumbnails[key]
        return _Card(
            path=path, file_name=Path(path).name, label=label, score=score, time=time, thumbnail=thumbnail
        )
