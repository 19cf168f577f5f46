"""Parses and embeds the examples of what a search should and should not find."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.build.footage import choose_query_settings
from vclcli.data.build.loose import VideoDecoder
from vclcli.inference.model import VideoModel
from vclcli.inference.search.catalogue import Catalogue
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.inference.search.queries import Query
from vclcli.inference.search.ranking import Excluded, Probe
from vclcli.media.companions import is_photo
from vclcli.media.gaps import Span
from vclcli.methods.cross_modal import Modality
from vclcli.support.errors import require
from vclcli.support.files import StrPath, absolute_path
from vclcli.support.times import parse_time_range

Example = StrPath | tuple[StrPath, float, float]
"""A video or a photo, or a stretch of a video as `"cam.mp4@1:20-1:26"` or as `("cam.mp4", 80, 86)`."""

MAX_EXAMPLES = 1000
_UNWANTED_WEIGHT = 0.75  # All that is not wanted weighs this much together, and all that is wanted weighs 1.


class ParsedExample(NamedTuple):
    """An example's file as it was named, and its stretch, or None for all of it."""

    name: str
    span: Span | None

    @property
    def path(self) -> Path:
        """The file's absolute path."""
        return absolute_path(self.name)


class EmbeddedQuery(NamedTuple):
    """A query or an example, and its unit vector (D,)."""

    query: Query
    vector: Vectors


def parse_examples(examples: Example | Sequence[Example], flag: str) -> list[ParsedExample]:
    """Reads one example or several. `flag` names them in an error."""
    if isinstance(examples, str | os.PathLike):
        return [_parse_example(examples, flag)]
    values = list(examples)
    if len(values) == 3 and isinstance(values[1], int | float):
        return [_parse_example(values, flag)]
    require(len(values) <= MAX_EXAMPLES, f"Give at most {MAX_EXAMPLES:,} examples as {flag}.")
    return [_parse_example(value, flag) for value in values]


def _parse_example(example: object, flag: str) -> ParsedExample:
    if isinstance(example, tuple | list) and len(example) == 3:
        name, start, end = example
        return ParsedExample(os.fspath(name), parse_time_range((start, end), flag))
    require(
        isinstance(example, str | os.PathLike),
        f"{flag} {example}: give a path, or a path, a start and an end.",
    )
    text = str(example)
    name, _, times = text.rpartition("@")
    if not name or os.path.lexists(text) or os.sep in times or Path(times).suffix[1:2].isalpha():
        return ParsedExample(text, None)
    return ParsedExample(name, parse_time_range(times, f"{flag} {name} at"))


def is_part_of_video(example: ParsedExample, catalogue: Catalogue) -> bool:
    """Returns whether an example is a stretch, and is not simply one of the set's samples."""
    if example.span is None:
        return False
    stored = catalogue.find_stretch(example.path, example.span)
    return not (stored and stored.is_sample)


def embed_example(
    example: ParsedExample,
    space: Modality,
    model: VideoModel,
    decoder: VideoDecoder,
    catalogue: Catalogue,
    for_parts: bool,
) -> EmbeddedQuery:
    """Embeds an example. One that the catalogue holds takes its stored vectors, and is not decoded."""
    own_file = os.path.realpath(example.path)
    if stored := catalogue.find_stretch(example.path, example.span):
        start, end = stored.start, stored.end
        sample = catalogue.find_sample(example.path, start, end)
        vector = catalogue.embed_stretch(stored, space, for_parts=for_parts)
    else:
        is_still = is_photo(example.path)
        model.require("image" if is_still else "video")
        settings = choose_query_settings(catalogue.data, model, segment=0)
        samples = decoder.decode_one(example.path, settings, within=example.span).samples(segment=0)
        sample, start, end = samples[0], samples[0].start, 0.0 if is_still else samples[-1].end
        vector = l2_normalize(model.embed_samples(samples, space).sum(axis=0, keepdims=True))[0]
    excluded = Excluded(own_file, start, end) if example.span else Excluded(own_file)
    return EmbeddedQuery(Query(example.name, start, end, sample, excluded), vector)


def build_probe(wanted: Sequence[EmbeddedQuery], unwanted: Sequence[EmbeddedQuery]) -> Probe:
    """Combines a query with examples. The moments to look for have the median length of what is wanted."""
    parts = [*wanted, *unwanted]
    weights = [1 / len(wanted) for _ in wanted] + [-_UNWANTED_WEIGHT / len(unwanted) for _ in unwanted]
    lengths = [query.end - query.start for query, _ in wanted if query.end > 0]
    return Probe(
        vectors=np.stack([part.vector for part in parts]),
        weights=np.array(weights, np.float32),
        seconds=float(np.median(lengths)) if lengths else 0.0,
        excluded=[query.excluded for query, _ in parts if query.excluded],
    )
