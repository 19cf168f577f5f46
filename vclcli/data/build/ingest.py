"""Brings a store up to date with a list of sources, decoding only those that it does not hold."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, chain
from pathlib import Path

from vclcli.data.build.decoder_pool import DEFAULT_STALL_TIMEOUT, DecoderPool
from vclcli.data.build.decoder_protocol import DecodeJob
from vclcli.data.store.entries import get_entry_key
from vclcli.data.store.entry_format import (
    DamagedEntryError,
    EntryHeader,
    StoreSettings,
    compute_earlier_key,
    compute_entry_key,
    read_header,
)
from vclcli.data.store.folder import Store
from vclcli.data.store.texts import collect_subtitles
from vclcli.media.facts import Cue
from vclcli.support import distributed
from vclcli.support.files import write_text
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import progress_bar
from vclcli.support.temporary import remove_stale_partials

# It lists the keys of the entries from vcl 0.1 that were found to be right, so that each is checked once.
_CHECKED_FILE = ".checked"
_MAX_THREADS = 16  # One thread encodes what they all decode, and it keeps up with no more.


@dataclass
class IngestResult:
    """What became of each source.

    Attributes:
        keys: The entry key of each source that could be found, whether or not it decoded.
        headers: The header of each source that the store holds.
        failures: For each other source, why it is not stored.
        unreachable: The sources that cannot be opened, and for which their earlier entries stand in.
        checked_keys: The keys of the entries from vcl 0.1 that this call found to be right.
        decoded: The sources that this call decoded.
    """

    keys: dict[Path, str] = field(default_factory=dict)
    headers: dict[Path, EntryHeader] = field(default_factory=dict)
    failures: dict[Path, str] = field(default_factory=dict)
    unreachable: list[Path] = field(default_factory=list)
    checked_keys: list[str] = field(default_factory=list)
    decoded: set[Path] = field(default_factory=set)

    @property
    def num_decoded(self) -> int:
        """The number of sources that this call decoded."""
        return len(self.decoded)

    def merge(self, other: "IngestResult") -> None:
        """Takes in what became of more sources, or of the same ones later."""
        self.keys |= other.keys
        self.headers |= other.headers
        self.failures |= other.failures
        self.decoded |= other.decoded
        self.checked_keys += other.checked_keys

    def keep_unreachable_entries(self, store: Path, earlier_keys: Mapping[Path, str]) -> None:
        """Lets a source keep its earlier entry if it failed only because it cannot be opened."""
        for source in list(self.failures):
            if source not in earlier_keys or os.access(source, os.R_OK):
                continue
            with suppress(DamagedEntryError):
                self.headers[source] = read_header(Store(store).get_path(earlier_keys[source]))
                self.keys[source] = earlier_keys[source]
                self.unreachable.append(source)
                del self.failures[source]

    def collect_subtitles(self, store: Path) -> tuple[dict[Path, list[Cue]], dict[Path, str]]:
        """Returns the cues of each stored source, and what is wrong with each faulty subtitle file."""
        entries = {source: Store(store).get_path(self.keys[source]) for source in self.headers}
        return collect_subtitles(entries, self.headers)


def ingest(
    sources: Mapping[Path, StoreSettings],
    store: Path,
    *,
    root: Path | None = None,
    workers: int | None = None,
    stall_timeout: float = DEFAULT_STALL_TIMEOUT,
    retry: bool = False,
    audio_path: Path | None = None,
) -> IngestResult:
    """Decodes the sources that a store lacks, sharing the work among all ranks.

    An entry from vcl 0.1 stays, under its own key, unless its source is of a kind that was read wrongly then.

    Args:
        sources: Video files, pictures and folders of frames, each with how it is stored.
        store: The store's folder.
        root: A folder that holds the sources, and that may be moved whole without changing their keys.
        workers: The number of decoder processes of each rank. None means one for each core.
        stall_timeout: The number of seconds without a decoded frame after which a source is given up.
        retry: Whether to try the sources that an earlier call found unreadable.
        audio_path: A file whose audio replaces that of every source. The keys do not record it, so it is
            only for a store that is thrown away.
    """
    keys, failures = compute_entry_keys(sources, root)
    result = IngestResult(keys=keys, failures=failures)
    entries = Store(store)
    checked_keys = _read_checked_keys(store)
    jobs = []
    for source, key in keys.items():
        settings, entry = sources[source], entries.get_path(key)
        if header := _find_header(entry):
            result.headers[source] = header
            continue
        earlier_key = compute_earlier_key(key, source, settings, root)
        earlier = entries.get_path(earlier_key)
        skip_marker = _get_skip_marker(entry)
        if header := _find_header(earlier):
            # The earlier entry serves unless a new one replaces it, so a failure to decode costs no video.
            result.keys[source], result.headers[source] = earlier_key, header
            if earlier_key not in checked_keys:
                jobs.append(DecodeJob(source, settings, entry, audio_path, earlier))
        elif skip_marker.exists() and not retry:
            result.failures[source] = skip_marker.read_text(encoding="utf-8")
        else:
            jobs.append(DecodeJob(source, settings, entry, audio_path))
    if not jobs:
        return result

    # Large files go first, so that all cores finish at about the same time.
    jobs.sort(key=lambda job: _get_file_size(job.source), reverse=True)
    world_size = distributed.world_size()
    jobs_by_rank = [jobs[rank::world_size] for rank in range(min(len(jobs), world_size))]
    for part in distributed.scatter_gather(_run_jobs, jobs_by_rank, workers, stall_timeout):
        result.merge(part)
    if result.checked_keys:
        write_text(store / _CHECKED_FILE, "\n".join(sorted({*checked_keys, *result.checked_keys})))
    return result


def compute_entry_keys(
    sources: Mapping[Path, StoreSettings], root: Path | None
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Returns the entry key of each source that can be found, and the cause for each that cannot."""
    keys, failures = {}, {}
    for source, settings in sources.items():
        try:
            keys[source] = compute_entry_key(source, settings, root)
        except OSError as error:
            cause = "it is a link that leads nowhere" if os.path.islink(source) else error.strerror
            failures[source] = f"{cause}; check the path"
    return keys, failures


def collect_garbage(store: Path, keys: Iterable[str], *, in_use: bool) -> None:
    """Deletes half-written entries, and everything that was stored for sources that have gone or changed.

    Args:
        store: The store's folder.
        keys: The keys of the entries to keep.
        in_use: Whether another command is reading the store. If so, only half-written entries are deleted.
    """
    if in_use:
        for folder in store.glob("??"):
            remove_stale_partials(folder)
        return
    wanted = set(keys)
    for path in store.glob("??/*"):
        if path.name.partition(".")[0] not in wanted:
            path.unlink()


def share_cores(sizes: list[int], cores: int) -> list[int]:
    """Returns the number of threads for each file, so that no core idles while the last ones are decoded.

    A file gets twice its share of the work that is left, since bytes are only a rough measure of work.

    Args:
        sizes: The files' sizes in bytes, in the order in which they are started.
        cores: The number of cores.
    """
    remaining = reversed(list(accumulate(reversed(sizes))))
    shares = (size / max(1, total) for size, total in zip(sizes, remaining, strict=True))
    return [max(1, min(math.ceil(2 * share * cores), cores, _MAX_THREADS)) for share in shares]


def _run_jobs(jobs_by_rank: list[list[DecodeJob]], workers: int | None, stall_timeout: float) -> IngestResult:
    jobs = list(chain.from_iterable(jobs_by_rank))
    threads = share_cores([_get_file_size(job.source) for job in jobs], workers or available_cpu_count())
    jobs = [job._replace(threads=count) for job, count in zip(jobs, threads, strict=True)]
    result = IngestResult()
    with DecoderPool(workers, stall_timeout) as pool, progress_bar("Decoding") as show:
        for done, (job, error, _) in enumerate(pool.run(jobs, in_order=False), 1):
            assert job.destination
            skip_marker = _get_skip_marker(job.destination)
            if job.earlier and not _find_header(job.destination):
                if error is None:
                    result.checked_keys.append(get_entry_key(job.earlier))
            elif error is None:
                result.keys[job.source] = get_entry_key(job.destination)
                result.headers[job.source] = read_header(job.destination)
                result.decoded.add(job.source)
                skip_marker.unlink(missing_ok=True)
            else:
                result.failures[job.source] = str(error)
                if error.permanent:
                    write_text(skip_marker, str(error))
            show(done / len(jobs), f"{done:,} of {len(jobs):,} videos")
    return result


def _find_header(entry: Path) -> EntryHeader | None:
    try:
        return read_header(entry)
    except DamagedEntryError:
        return None


def _read_checked_keys(store: Path) -> set[str]:
    try:
        return set((store / _CHECKED_FILE).read_text(encoding="ascii", errors="replace").split())
    except FileNotFoundError:
        return set()


def _get_skip_marker(entry: Path) -> Path:
    """Returns the file that says why a source cannot be read, so that it is not tried on every run."""
    return entry.with_suffix(".skip")


def _get_file_size(source: Path) -> int:
    try:
        return source.stat().st_size
    except OSError:
        return 0
