"""Decodes videos that belong to no prepared set, such as queries, exactly as `prepare` would store them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from vclcli.data.build.decoder_pool import DEFAULT_STALL_TIMEOUT, DecoderPool
from vclcli.data.build.decoder_protocol import DecodeJob
from vclcli.data.build.ingest import compute_entry_keys, ingest
from vclcli.data.build.layouts.find import scan_paths
from vclcli.data.store.content import compute_content_hash
from vclcli.data.store.entries import ENTRY_SUFFIX, Entry, MemoryEntry, get_entry_key
from vclcli.data.store.entry_format import EntryHeader, StoreSettings, read_header
from vclcli.data.store.folder import Store
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample
from vclcli.data.store.segments import list_video_spans
from vclcli.media.companions import is_photo
from vclcli.media.gaps import Span
from vclcli.support.errors import VclError, require
from vclcli.support.reporting import ProgressCallback, format_truncated_list, log


class DecodedVideo(NamedTuple):
    """A video that has been decoded into an entry, which is in memory or in a temporary store.

    Attributes:
        path: The source.
        entry: Where the decoded video is.
        header: The entry's header, which describes the source too.
    """

    path: Path
    entry: Entry
    header: EntryHeader

    @property
    def key(self) -> str:
        """The entry's key, which begins with the source key."""
        return get_entry_key(self.entry)

    def open(self) -> StoredVideo:
        """Opens the video for reading. Use the result in a `with` block."""
        return StoredVideo(self.entry)

    def compute_content_hash(self) -> str:
        """Returns the content hash that a manifest would record for this video."""
        return compute_content_hash(self.path, self.entry)

    def samples(self, number: int = 0, segment: float | None = None) -> list[Sample]:
        """Cuts the video into samples, as `prepare --segment` would.

        Args:
            number: The `video_index` to give the samples.
            segment: Their length in seconds. None cuts only a long video, and 0 cuts only at gaps. For a
                sampled entry, it must be that of the settings with which the video was decoded.
        """
        spans = list_video_spans(self.header.source.seconds, segment, self.header.gaps)
        return [Sample(number, self.entry, start, end) for start, end in spans]


class VideoDecoder:
    """Decodes videos into memory, in processes that stay alive between calls. It is thread-safe.

    The processes start on first use. They end with `close`, with garbage collection or with this process, and
    one that hangs or crashes is replaced. No file is written.

    Args:
        workers: The largest number of processes. None means one for each core.
        stall_timeout: The number of seconds without a decoded frame after which a video is given up.
    """

    def __init__(self, workers: int | None = None, stall_timeout: float = DEFAULT_STALL_TIMEOUT) -> None:
        self._pool = DecoderPool(workers, stall_timeout)

    def decode(
        self,
        paths: Sequence[Path],
        settings: StoreSettings,
        *,
        audio_path: Path | None = None,
        lossless_photos: bool = False,
        within: Span | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Generator[DecodedVideo]:
        """Yields the videos in the order of `paths`, while the next few are decoded on all cores.

        A file that cannot be read is skipped with a warning that names it.

        Args:
            paths: Files, and folders to search for videos.
            settings: The settings of the store that the entries must match.
            audio_path: A file whose audio replaces that of every video.
            lossless_photos: Whether a still picture gets a sampled entry, whatever the settings are.
            within: The start and the end of the only stretch to decode, in seconds. Times stay the source's,
                and all other time is a gap. A video that has ended by the start fails.
            on_progress: The function that `progress_bar` yields.

        Raises:
            VclError: Not one video could be decoded.
        """
        found = _Sources(paths)
        settings = replace(settings, within=within)
        keys, failures = compute_entry_keys(dict.fromkeys(found.sources, settings), root=None)
        photo_settings = replace(settings, sampled_frames=1) if lossless_photos else settings
        jobs = (
            DecodeJob(source, photo_settings if is_photo(source) else settings, audio_path=audio_path)
            for source in keys
        )

        def iter_outcomes() -> Generator[DecodedVideo | _Failure]:
            for source, cause in failures.items():
                yield _Failure(source, cause)
            with closing(self._pool.run(jobs, in_order=True)) as results:
                for done, (job, error, content) in enumerate(results, 1):
                    if on_progress:
                        on_progress(done / len(keys), f"{done:,} of {len(keys):,} videos")
                    if error is None:
                        entry = MemoryEntry(keys[job.source] + ENTRY_SUFFIX, content)
                        yield DecodedVideo(job.source, entry, read_header(entry))
                    else:
                        yield _Failure(job.source, str(error))

        with closing(iter_outcomes()) as outcomes:
            yield from found.skip_failures(outcomes)

    def decode_one(self, path: Path, settings: StoreSettings, *, within: Span | None = None) -> DecodedVideo:
        """Decodes a file, or a folder that holds exactly one video."""
        return _take_only_video(path, self.decode([path], settings, within=within))

    def close(self) -> None:
        """Ends the processes. They start again if the decoder is used afterwards."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def decode_to_store(
    paths: list[Path],
    store: Path,
    settings: StoreSettings,
    audio_path: Path | None = None,
    *,
    within: Span | None = None,
) -> list[DecodedVideo]:
    """Decodes videos into a temporary store, so that memory does not grow with their length.

    Bad files are treated as in `VideoDecoder.decode`.

    Args:
        paths: Files, and folders to search for videos.
        store: A folder for the entries, which the caller deletes afterwards.
        settings: How the videos are stored.
        audio_path: A file whose audio replaces that of every video.
        within: The only stretch to decode, as in `VideoDecoder.decode`.
    """
    found = _Sources(paths)
    settings = replace(settings, within=within)
    ingested = ingest(dict.fromkeys(found.sources, settings), store, audio_path=audio_path)
    failures = [_Failure(source, cause) for source, cause in ingested.failures.items()]
    videos = [
        DecodedVideo(source, Store(store).get_path(key), ingested.headers[source])
        for source, key in ingested.keys.items()
        if source in ingested.headers
    ]
    return list(found.skip_failures([*failures, *videos]))


def decode_one_to_store(
    path: Path, store: Path, settings: StoreSettings, *, within: Span | None = None
) -> DecodedVideo:
    """Decodes a file, or a folder that holds exactly one video, into a temporary store."""
    return _take_only_video(path, iter(decode_to_store([path], store, settings, within=within)))


def _take_only_video(path: Path, videos: Iterator[DecodedVideo]) -> DecodedVideo:
    first = next(videos)
    count = 1 + sum(1 for _ in videos)
    require(count == 1, f"{path}: it holds {count:,} videos. Name one.")
    return first


class _Failure(NamedTuple):
    source: Path
    cause: str


class _Sources:
    """Finds the sources among the paths that the user named, and reports those that fail."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(paths)
        self._scan, self._missing = scan_paths(self._paths)
        self.sources = [*self._scan.videos, *self._scan.unknown_suffix_paths]

    def skip_failures(self, outcomes: Iterable[DecodedVideo | _Failure]) -> Iterator[DecodedVideo]:
        """Yields the videos. Failures are warnings once a video has succeeded, and an error if none does."""
        problems = [f"{name}: no such file; check the path" for name in self._missing]
        problems += [f"{path}: {cause}" for path, cause in self._scan.unreadable.items()]
        # A file of an unknown kind that merely lies in a named folder is tried, but not expected to decode.
        optional = set(self._scan.unknown_suffix_paths) - set(self._paths)
        any_decoded = False
        for outcome in outcomes:
            if isinstance(outcome, DecodedVideo):
                any_decoded = True
            elif outcome.source not in optional:
                problems.append(f"{outcome.source}: {outcome.cause}")
            if any_decoded:
                for problem in problems:
                    log.warning("Skipped %s.", problem)
                problems.clear()
            if isinstance(outcome, DecodedVideo):
                if outcome.header.source.warning:
                    log.warning("%s: %s.", outcome.path, outcome.header.source.warning)
                yield outcome
        if problems:
            raise VclError(f"{format_truncated_list(problems)}.")
        if not any_decoded:
            named = format_truncated_list(self._paths) or "The list of paths"
            raise VclError(f"{named}: no videos found. Name a video.")
