"""Checks and embeds the queries of a search, which are videos, photos, sentences or audio files."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from vclcli.data.build.footage import choose_query_settings
from vclcli.data.build.layouts.scan import scan_folder
from vclcli.data.build.loose import DecodedVideo, VideoDecoder
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.inference.model import VideoModel
from vclcli.inference.search.knn import Vectors
from vclcli.inference.search.ranking import Excluded
from vclcli.media.companions import is_photo
from vclcli.media.gaps import Span
from vclcli.methods.cross_modal import Modality
from vclcli.methods.networks import Ability
from vclcli.support.errors import require
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.reporting import progress_bar
from vclcli.support.times import TimeRange, parse_time_range

# Decoded videos are embedded and let go once they take this much memory, however many more there are.
_MAX_BATCH_BYTES = 128 * 2**20


class QueryInputs(NamedTuple):
    """The queries as the user gave them, their embedding space, and the stretch of each that counts."""

    space: Modality
    values: list[str]
    at: Span | None = None

    @property
    def ability(self) -> Ability:
        """What a model must be able to do to embed the queries."""
        has_photos = self.space == "video" and any(is_photo(absolute_path(name)) for name in self.values)
        return "image" if has_photos else self.space


class Query(NamedTuple):
    """A sentence, an audio file, a photo, a video or one segment of a long video.

    Attributes:
        name: The sentence, or the path as the user gave it.
        start: Its start in the file, in seconds.
        end: Its end in the file, in seconds. It is 0 for a sentence and for a photo.
        sample: The decoded frames of a video or a photo.
        excluded: The video, or its stretch, which the search must not find.
    """

    name: str
    start: float = 0.0
    end: float = 0.0
    sample: Sample | None = None
    excluded: Excluded | None = None


def parse_queries(
    videos: StrPath | Sequence[StrPath],
    text: str | Sequence[str],
    audio: StrPath | Sequence[StrPath],
    at: TimeRange | None = None,
) -> QueryInputs:
    """Checks that the queries are all of one kind, and returns them as a list."""
    video_paths = [os.fspath(path) for path in as_path_list(videos)]
    audio_paths = [os.fspath(path) for path in as_path_list(audio)]
    sentences = [str(sentence) for sentence in as_path_list(text)]
    kinds_given = [values for values in (video_paths, audio_paths, sentences) if values]
    require(len(kinds_given) <= 1, "Give only one of --query, --text and --audio.")
    require(all(sentence.strip() for sentence in sentences), "--text is empty. Say what to look for.")
    span = None if at is None else parse_time_range(at)
    require(
        not span or bool(video_paths or audio_paths), "--at picks a stretch of --query or --audio. Name one."
    )
    if sentences:
        return QueryInputs("text", sentences)
    if audio_paths:
        return QueryInputs("audio", audio_paths, span)
    names = [name for path in video_paths for name in _list_photos(path) or [path]]
    inputs = QueryInputs("video", names, span)
    require(not span or inputs.ability != "image", "--at picks a stretch of a video, and a photo has none.")
    return inputs


def _list_photos(name: str) -> list[str]:
    """Returns the photos in a folder that holds no videos. Beside videos, pictures are their thumbnails."""
    folder = absolute_path(name)
    if not os.path.isdir(folder):
        return []
    scan = scan_folder(folder)
    if not scan.unknown_suffix_paths.issuperset(scan.videos):
        return []
    photos = sorted(path for path in scan.ignored if not path.name.startswith(".") and is_photo(path))
    return [os.path.join(name, path.relative_to(folder)) for path in photos]


def embed_queries(
    inputs: QueryInputs, model: VideoModel, decoder: VideoDecoder, data: PreparedData
) -> Generator[tuple[list[Query], Vectors]]:
    """Yields batches of queries to search `data` with, each with its unit vectors (Q, D)."""
    if inputs.space == "text":
        model.check_words(inputs.values, data)
        yield [Query(sentence) for sentence in inputs.values], model.embed_sentences(inputs.values)
    elif inputs.space == "audio":
        queries, vectors = [], []
        for name in inputs.values:
            vector, (start, end) = model.embed_audio_file(absolute_path(name), inputs.at)
            queries.append(Query(name, start, end))
            vectors.append(vector)
        yield queries, np.stack(vectors)
    else:
        settings = choose_query_settings(data, model, segment=0 if inputs.at else None)
        yield from _embed_video_queries(inputs, model, decoder, settings)


def decode_in_batches(
    decoder: VideoDecoder, paths: Sequence[StrPath], settings: StoreSettings, within: Span | None = None
) -> Generator[list[DecodedVideo]]:
    """Decodes files and folders on all cores, and yields the videos in batches of bounded size."""
    batch: list[DecodedVideo] = []
    batch_bytes = 0
    with progress_bar("Decoding") as show_progress:
        sources = [absolute_path(path) for path in paths]
        videos = decoder.decode(
            sources, settings, within=within, lossless_photos=True, on_progress=show_progress
        )
        with closing(videos):
            for video in videos:
                batch.append(video)
                batch_bytes += video.header.table_offset
                if batch_bytes >= _MAX_BATCH_BYTES:
                    yield batch
                    batch = []
                    batch_bytes = 0
    if batch:
        yield batch


def _embed_video_queries(
    inputs: QueryInputs, model: VideoModel, decoder: VideoDecoder, settings: StoreSettings
) -> Generator[tuple[list[Query], Vectors]]:
    given_names = {absolute_path(name): name for name in inputs.values}
    with closing(decode_in_batches(decoder, inputs.values, settings, inputs.at)) as batches:
        for videos in batches:
            queries, samples = [], []
            for number, video in enumerate(videos):
                name = given_names.get(video.path, str(video.path))
                own_file = os.path.realpath(video.path)
                for sample in video.samples(number, segment=0 if inputs.at else None):
                    end = 0.0 if is_photo(video.path) else sample.end
                    excluded = Excluded(own_file, *inputs.at) if inputs.at else Excluded(own_file)
                    queries.append(Query(name, sample.start, end, sample, excluded))
                    samples.append(sample)
            yield queries, model.embed_samples(samples)
