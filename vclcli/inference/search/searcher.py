"""The `Searcher`, which keeps a model and its indexes in memory and answers queries."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

from vclcli.data.build.footage import choose_query_settings, open_footage
from vclcli.data.build.loose import DecodedVideo, VideoDecoder
from vclcli.inference.model import VideoModel
from vclcli.inference.search.catalogue import Catalogue, EmbeddedVideo, Hit, Item
from vclcli.inference.search.knn import check_k_values
from vclcli.inference.search.queries import (
    Query,
    QueryInputs,
    decode_in_batches,
    embed_queries,
    parse_queries,
)
from vclcli.inference.search.where import Where
from vclcli.methods.cross_modal import Modality
from vclcli.support.errors import UsageError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list


@dataclass(frozen=True)
class Match:
    """A video, or a segment of a long one, that a query has found.

    Attributes:
        query: The query's sentence, or its path as it was given.
        query_start: The start of the query in its file, in seconds. Each segment of a long video is a query.
        query_end: The end of the query in its file, in seconds. It is 0 for a sentence and for a photo.
        rank: The position of the match among the query's results, where 1 is the nearest.
        path: The path of the video that was found.
        start: The start of the match in that video, in seconds.
        end: The end of the match in that video, in seconds.
        score: The cosine similarity between the query and the match, from -1 to 1.
        label: The class of the video. It is empty if the video has none, or came from `Searcher.add`.
        split: The split of the video, such as `train`. It is empty if the video came from `Searcher.add`.
        device: The device that searched, such as `cpu` or `cuda:0`. If several shared the work, they are
            listed with commas between.
    """

    query: str
    query_start: float
    query_end: float
    rank: int
    path: str
    start: float
    end: float
    score: float
    label: str
    split: str
    device: str


class Answer(NamedTuple):
    """A query, its hits and the devices that searched. Unlike matches, hits hold the frames for a page."""

    query: Query
    hits: list[Hit]
    device: str

    def to_matches(self) -> list[Match]:
        """Returns the hits in their public form."""
        return [
            Match(
                query=self.query.name,
                query_start=self.query.start,
                query_end=self.query.end,
                rank=rank,
                path=hit.item.path,
                start=hit.item.start,
                end=hit.item.end,
                score=round(hit.score, 4),
                label=hit.item.label,
                split=hit.item.split,
                device=self.device,
            )
            for rank, hit in enumerate(self.hits, 1)
        ]


class Searcher:
    """Searches a set of videos many times, with the model, the index and the decoders kept in memory.

    The first query of each kind (video, text or audio) loads its index, and embeds and stores any samples
    that the index lacks. After that, a query costs only its own embedding and the search. If the model is on
    a GPU, the index stays there too. Several threads may call `query`, `add` and `remove` at once.

    `len(searcher)` is the number of samples that can be found: one for each video, or for each segment of a
    long one. The searcher sees the set as it was when the searcher was made. Use it in a `with` block, or
    call `close`.

    Args:
        model: The model, from `vclcli.load`.
        data: The prepared set or the folder of videos to search. The default is the newest set in the
            workspace, or else the set that the model was trained on.
        exact: Whether to compare a query with every sample, even in a set of over 100,000 samples. Such a set
            is otherwise searched through an approximate index.
    """

    @translate_os_errors
    def __init__(self, model: VideoModel, data: StrPath | None = None, *, exact: bool = False) -> None:
        require(
            isinstance(model, VideoModel),
            f"{model}: a Searcher needs a loaded model. Give it the result of vclcli.load(checkpoint).",
        )
        self._model = model
        self._decoder = VideoDecoder()
        self._catalogue: Catalogue | None = Catalogue(
            model, open_footage(data, model, model.training.data), exact=exact
        )

    @translate_os_errors
    def query(
        self,
        videos: StrPath | Sequence[StrPath] = (),
        *,
        text: str | Sequence[str] = (),
        audio: StrPath | Sequence[StrPath] = (),
        k: int = 5,
        where: str | Sequence[str] = (),
    ) -> list[Match]:
        """Finds the samples that are nearest to each query. Give only one of `videos`, `text` and `audio`.

        A video never finds its own file. One of over 30 seconds is cut into segments of 10, and each is
        answered. An unreadable video is skipped with a warning, unless none can be read.

        Args:
            videos: One or more videos or photos, or folders of them. For a photo, the model must have the
                ability `image`.
            text: One or more sentences. The model must have the ability `text`.
            audio: One or more audio or video files to take audio from. The model must have the ability
                `audio`.
            k: The number of matches for each query.
            where: One or more conditions such as `"label=dog"` or `"path!=2024/*"`, which a match must meet.
                The fields are `path`, `label` and `split`.

        Returns:
            The matches of the first query, best first, then those of the second, and so on. An empty list of
            queries has no matches.
        """
        check_k_values([k])
        inputs = parse_queries(videos, text, audio)
        video_filter = Where.parse(where)
        if not inputs.values:
            return []
        matches = []
        for answer in iter_answers(self, inputs, k, video_filter):
            matches += answer.to_matches()
        return matches

    @translate_os_errors
    def add(self, videos: StrPath | Sequence[StrPath]) -> list[str]:
        """Embeds videos, so that every kind of query can find them for as long as this searcher lives.

        The videos need not be in the prepared set, and neither the set nor its stored index is changed. A
        video replaces any that has the same path. It is cut into segments of the length that the set was
        prepared with. An unreadable video is skipped with a warning, unless none can be read.

        Args:
            videos: One or more video files, or folders of them.

        Returns:
            The absolute paths of the videos that were added.
        """
        catalogue = self._get_catalogue()
        paths = as_path_list(videos)
        if not paths:
            return []
        embedded = []
        segment = catalogue.data.metadata.get("segment")
        settings = choose_query_settings(catalogue.data, self._model, segment)
        with closing(decode_in_batches(self._decoder, paths, settings)) as batches:
            for batch in batches:
                embedded += self._embed_in_all_spaces(batch, segment)
        catalogue.add(embedded)
        return [str(video.path) for video in embedded]

    @translate_os_errors
    def remove(self, videos: StrPath | Sequence[StrPath]) -> None:
        """Stops queries from finding these videos, for as long as this searcher lives.

        Neither the prepared set nor its stored index is changed. If the searcher does not hold one of the
        videos, this raises `UsageError` and removes none.

        Args:
            videos: The paths of one or more videos, from the set or from `add`. The files need not exist.
        """
        self._get_catalogue().remove([absolute_path(path) for path in as_path_list(videos)])

    def close(self) -> None:
        """Ends the decoder processes, and releases the indexes and the set. The model stays usable."""
        self._catalogue = None
        self._decoder.close()

    def __len__(self) -> int:
        return len(self._get_catalogue())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_catalogue(self) -> Catalogue:
        catalogue = self._catalogue
        if catalogue is None:
            raise UsageError("This Searcher has been closed. Make a new one.")
        return catalogue

    def _embed_in_all_spaces(self, videos: list[DecodedVideo], segment: float | None) -> list[EmbeddedVideo]:
        """Embeds videos in every space at once, since their frames are not kept for a later query."""
        segments = [video.samples(number, segment) for number, video in enumerate(videos)]
        samples = [sample for video_samples in segments for sample in video_samples]
        model = self._model
        spaces = {model.resolve_space(space) for space in get_args(Modality) if space in model.abilities}
        vectors = {space: model.embed_samples(samples, space) for space in spaces}
        embedded = []
        first_row = 0
        for video, video_samples in zip(videos, segments, strict=True):
            rows = slice(first_row, first_row + len(video_samples))
            first_row = rows.stop
            items = [Item(str(video.path), sample.start, sample.end) for sample in video_samples]
            # The rows are copied, so that a video that stays does not keep its whole batch in memory.
            own_vectors = {space: batch_vectors[rows].copy() for space, batch_vectors in vectors.items()}
            embedded.append(EmbeddedVideo(video.path, items, own_vectors))
        return embedded


def iter_answers(searcher: Searcher, inputs: QueryInputs, k: int, where: Where) -> Generator[Answer]:
    """Yields the answer to each query. A caller that keeps an answer keeps its decoded video in memory."""
    catalogue = searcher._get_catalogue()
    searcher._model.require(inputs.ability)
    with closing(embed_queries(inputs, searcher._model, searcher._decoder, catalogue.data)) as batches:
        for queries, vectors in batches:
            own_files = [query.own_file for query in queries]
            hits, device = catalogue.search(inputs.space, vectors, own_files, k, where)
            for query, query_hits in zip(queries, hits, strict=True):
                yield Answer(query, query_hits, device)
