"""The `Searcher`, which keeps a model and its indexes in memory and answers queries."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

from vclcli.data.build.footage import choose_query_settings, open_footage
from vclcli.data.build.loose import DecodedVideo, VideoDecoder
from vclcli.data.store.samples import Samples
from vclcli.inference.model import VideoModel
from vclcli.inference.search.catalogue import Catalogue, EmbeddedVideo, Hit
from vclcli.inference.search.division import EmbeddedSpans
from vclcli.inference.search.examples import (
    EmbeddedQuery,
    Example,
    ParsedExample,
    build_probe,
    embed_example,
    is_part_of_video,
    parse_examples,
)
from vclcli.inference.search.queries import (
    Query,
    QueryInputs,
    decode_in_batches,
    embed_queries,
    parse_queries,
)
from vclcli.inference.search.ranking import Limits
from vclcli.inference.search.spans import Spans, list_sample_spans
from vclcli.inference.search.where import Where
from vclcli.methods.cross_modal import Modality
from vclcli.support.errors import UsageError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.times import TimeRange


@dataclass(frozen=True)
class Match:
    """A short video, or a moment of a long one, that a query has found.

    Attributes:
        query: The query's sentence, or its path as it was given. With examples alone, it is the first.
        query_start: The start of the query in its file, in seconds. Each segment of a long video is a query.
        query_end: The end of the query in its file, in seconds. It is 0 for a sentence and for a photo.
        rank: The position of the match among the query's results, where 1 is the nearest.
        path: The path of the video that was found.
        start: The start of the match in that video, in seconds.
        end: The end of the match in that video, in seconds.
        score: The cosine similarity between the query and the match, from -1 to 1.
        label: The class of the video, or of the listed range that covers most of the match. It is empty if
            there is none, or if the video came from `Searcher.add`.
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


class Request(NamedTuple):
    """The queries of a search, and the examples that join each of them."""

    inputs: QueryInputs
    like: list[ParsedExample]
    unlike: list[ParsedExample]

    @classmethod
    def parse(
        cls, inputs: QueryInputs, like: Example | Sequence[Example], unlike: Example | Sequence[Example]
    ) -> "Request":
        """Reads the examples, and checks that something is wanted."""
        request = cls(inputs, parse_examples(like, "--like"), parse_examples(unlike, "--unlike"))
        require(
            bool(inputs.values or request.like) or not request.unlike,
            "--unlike says only what is not wanted. Add --query, --text, --audio or --like.",
        )
        return request


class Searcher:
    """Searches a set of videos many times, with the model, the index and the decoders kept in memory.

    The first query of each kind (video, text or audio) loads its index, and embeds and stores any samples
    that the index lacks. After that, a query costs only its own embedding and the search. If the model is on
    a GPU, the index stays there too. Several threads may call `query`, `add` and `remove` at once.

    `len(searcher)` is the number of samples that it holds: one for each video, or for each segment of a
    long one. The searcher sees the set as it was when the searcher was made. Use it in a `with` block, or
    call `close`.

    Args:
        model: The model, from `vclcli.load`.
        data: The prepared set or the folder of videos to search. The default is the newest set in the
            workspace, or else the set that the model was trained on.
        exact: Whether to compare a query with every sample and every stretch. Otherwise a set of over 100,000
            samples or windows is searched through an approximate index.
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
        at: TimeRange | None = None,
        like: Example | Sequence[Example] = (),
        unlike: Example | Sequence[Example] = (),
        k: int = 5,
        per_video: int | None = None,
        min_score: float | None = None,
        where: str | Sequence[str] = (),
    ) -> list[Match]:
        """Finds the videos and moments that are nearest to each query.

        Give only one of `videos`, `text` and `audio`, or `like` alone. A video never finds its own file, and
        a stretch never finds itself. A video of over 30 seconds is cut into segments of 10, and each is
        answered. An unreadable video is skipped with a warning, unless none can be read.

        Args:
            videos: One or more videos or photos, or folders of them. For a photo, the model must have the
                ability `image`.
            text: One or more sentences. The model must have the ability `text`.
            audio: One or more audio or video files to take audio from. The model must have the ability
                `audio`.
            at: The stretch of each video or audio file that is the query, as `"1:20-1:26"` or `(80, 86)`.
            like: Examples of what is wanted, which join each query. An example is a video, a photo, or a
                stretch such as `"cam.mp4@1:20-1:26"` or `("cam.mp4", 80, 86)`. One that lies in the set is
                not decoded.
            unlike: Examples of what is not wanted.
            k: The number of matches for each query.
            per_video: The largest number of matches that a query may have in one file.
            min_score: The lowest score of a match, from -1 to 1.
            where: One or more conditions such as `"label=dog"` or `"path!=2024/*"`, which a match must meet.
                The fields are `path`, `label` and `split`.

        Returns:
            The matches of the first query, best first, then those of the second, and so on. An empty list of
            queries has no matches.
        """
        limits = Limits(k, Where.parse(where), per_video, min_score)
        request = Request.parse(parse_queries(videos, text, audio, at), like, unlike)
        if not request.inputs.values and not request.like:
            return []
        matches = []
        for answer in iter_answers(self, request, limits):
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
        catalogue = get_catalogue(self)
        paths = as_path_list(videos)
        if not paths:
            return []
        embedded = []
        segment = catalogue.data.metadata.get("segment")
        settings = choose_query_settings(catalogue.data, self._model, segment)
        with closing(decode_in_batches(self._decoder, paths, settings)) as batches:
            for batch in batches:
                embedded += self._embed_for_adding(batch, segment)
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
        get_catalogue(self).remove([absolute_path(path) for path in as_path_list(videos)])

    def close(self) -> None:
        """Ends the decoder processes, and releases the indexes and the set. The model stays usable."""
        self._catalogue = None
        self._decoder.close()

    def __len__(self) -> int:
        return len(get_catalogue(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _embed_for_adding(self, videos: list[DecodedVideo], segment: float | None) -> list[EmbeddedVideo]:
        """Embeds videos in every way at once, since their frames are not kept for a later query."""
        layout = get_catalogue(self).layout
        segments = [Samples.from_rows(video.samples(number, segment)) for number, video in enumerate(videos)]
        takes = [Samples.from_rows(video.samples(number, 0)) for number, video in enumerate(videos)]
        samples = self._embed_spans([(list_sample_spans(own), own) for own in segments], as_windows=False)
        windows = self._embed_spans([layout.divide(own) for own in takes], as_windows=True)
        return list(map(EmbeddedVideo, [video.path for video in videos], samples, windows))

    def _embed_spans(self, videos: list[tuple[Spans, Samples]], as_windows: bool) -> list[EmbeddedSpans]:
        model = self._model
        spaces = {model.resolve_space(space) for space in get_args(Modality) if space in model.abilities}
        samples = [sample for _, own in videos for sample in own]
        vectors = {space: model.embed_samples(samples, space, None, as_windows) for space in spaces}
        embedded = []
        first_row = 0
        for spans, own in videos:
            rows = slice(first_row, first_row + len(own))
            first_row = rows.stop
            # The rows are copied, so that a video that stays does not keep its whole batch in memory.
            embedded.append(
                EmbeddedSpans(spans, {space: each[rows].copy() for space, each in vectors.items()})
            )
        return embedded


def get_catalogue(searcher: Searcher) -> Catalogue:
    """Returns what a searcher holds, for vcl's own commands."""
    catalogue = searcher._catalogue
    if catalogue is None:
        raise UsageError("This Searcher has been closed. Make a new one.")
    return catalogue


def iter_answers(searcher: Searcher, request: Request, limits: Limits) -> Generator[Answer]:
    """Yields the answer to each query. A caller that keeps an answer keeps its decoded video in memory."""
    catalogue, model, inputs = get_catalogue(searcher), searcher._model, request.inputs
    model.require(inputs.ability)
    examples = [*request.like, *request.unlike]
    for_parts = bool(inputs.at) or any(is_part_of_video(example, catalogue) for example in examples)
    embedded = [
        embed_example(example, inputs.space, model, searcher._decoder, catalogue, for_parts)
        for example in examples
    ]
    like, unlike = embedded[: len(request.like)], embedded[len(request.like) :]

    def answer(queries: list[list[EmbeddedQuery]]) -> list[Answer]:
        probes = [build_probe(wanted, unlike) for wanted in queries]
        hits, device = catalogue.search(inputs.space, probes, limits, for_parts=for_parts)
        return [Answer(wanted[0].query, own, device) for wanted, own in zip(queries, hits, strict=True)]

    if like and not inputs.values:
        yield from answer([like])
        return
    with closing(embed_queries(inputs, model, searcher._decoder, catalogue.data)) as batches:
        for queries, vectors in batches:
            yield from answer([[each, *like] for each in map(EmbeddedQuery, queries, vectors)])
