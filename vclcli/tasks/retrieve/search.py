"""Runs one search, and writes its page of thumbnails if one is asked for."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from vclcli.inference.loading import open_model
from vclcli.inference.search.examples import Example
from vclcli.inference.search.queries import parse_queries
from vclcli.inference.search.ranking import Limits
from vclcli.inference.search.searcher import Match, Request, Searcher, iter_answers
from vclcli.inference.search.where import Where
from vclcli.support.errors import translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.outputs import check_output_files, resolve_output_file
from vclcli.support.reporting import pluralize
from vclcli.support.times import TimeRange
from vclcli.tasks.plots.neighbours_page import NeighboursPage

_MAX_PAGE_QUERIES = 200
_MAX_PAGE_NEIGHBOURS = 20


@translate_os_errors
def search(
    queries: StrPath | Sequence[StrPath] = (),
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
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
    exact: bool = False,
    html: StrPath | None = None,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> list[Match]:
    """Finds the videos and moments of a set that are nearest to each video, photo, sentence or audio file.

    Give only one of `queries`, `text` and `audio`, or `like` alone. A video never finds its own file, and a
    stretch never finds itself. Each call loads the model and the index, so use a `Searcher` to search many
    times.

    Args:
        queries: One or more videos or photos, or folders of them. A photo needs an image model.
        data: The prepared set or the folder of videos to search. The default is the newest set in the
            workspace, or else the set that the model was trained on.
        checkpoint: A run or an export. The default is the newest run in the workspace that can embed the
            queries.
        text: One or more sentences, for a model that has learned from text.
        audio: One or more audio or video files to take audio from, for a model that has learned from audio.
        at: The stretch of each video or audio file that is the query, as `"1:20-1:26"` or `(80, 86)`.
        like: Examples of what is wanted, which join each query. An example is a video, a photo, or a stretch
            such as `"cam.mp4@1:20-1:26"` or `("cam.mp4", 80, 86)`.
        unlike: Examples of what is not wanted.
        k: The number of matches for each query.
        per_video: The largest number of matches that a query may have in one file.
        min_score: The lowest score of a match, from -1 to 1.
        where: One or more conditions such as `"label=dog"` or `"path!=2024/*"`, which a match must meet. The
            fields are `path`, `label` and `split`.
        exact: Whether to compare a query with every sample and every stretch. Otherwise a set of over 100,000
            samples or windows is searched through an approximate index.
        html: An HTML page to write, with moving thumbnails of up to 200 queries and 20 matches for each.
        weights: Pretrained weights to use as they are in place of `checkpoint`, named as for `load`.
        settings: Recipe keys for `weights`, such as `{"size": 224}`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        overwrite: Whether `html` may replace a file that vcl did not write.

    Returns:
        The matches of the first query, best first, then those of the second, and so on.
    """
    limits = Limits(k, Where.parse(where), per_video, min_score)
    page_path = resolve_output_file(html, ".html", ".htm")
    check_output_files([page_path], overwrite=overwrite)
    inputs = parse_queries(queries, text, audio, at)
    request = Request.parse(inputs, like, unlike)
    model = open_model(checkpoint, ability=inputs.ability, weights=weights, settings=settings, device=device)

    matches = []
    page = NeighboursPage()
    num_queries = 0
    with (
        Searcher(model, data, exact=exact) as searcher,
        closing(iter_answers(searcher, request, limits)) as answers,
    ):
        for answer in answers:
            matches += answer.to_matches()
            num_queries += 1
            if page_path and num_queries <= _MAX_PAGE_QUERIES:
                query, hits = answer.query, answer.hits[:_MAX_PAGE_NEIGHBOURS]
                page.add_row(query.name, query.sample, hits, is_photo=query.end == 0)
        num_samples = len(searcher)

    if page_path:
        summary = f"{pluralize(num_queries, 'query', 'queries')} in {pluralize(num_samples, 'sample')}."
        if num_queries > _MAX_PAGE_QUERIES:
            summary += f" The first {_MAX_PAGE_QUERIES} are shown."
        page.write(page_path, summary)
    return matches
