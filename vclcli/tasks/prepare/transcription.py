"""Chooses the videos that need a transcript, and makes the transcripts that the store lacks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from vclcli.data.build.ingest import IngestResult
from vclcli.data.build.layouts.listing import SourceVideo
from vclcli.data.build.manifest_rows import get_time_range
from vclcli.data.store.folder import Store
from vclcli.data.store.transcripts import (
    Transcript,
    read_related_transcripts,
    read_transcript,
    write_transcript,
)
from vclcli.media.facts import Cue
from vclcli.media.gaps import Span
from vclcli.support import distributed
from vclcli.support.reporting import progress_bar


@dataclass
class Transcription:
    """The outcome of transcribing a set.

    Attributes:
        cues: The model-made cues of each source that was listened to, now or earlier. They may be empty.
        num_transcribed: The number of files in which this call found speech.
    """

    cues: dict[Path, list[Cue]] = field(default_factory=dict)
    num_transcribed: int = 0


class _Job(NamedTuple):
    source: Path
    key: str
    source_digest: str
    spans: list[Span]


def transcribe_videos(
    videos: Sequence[SourceVideo],
    ingested: IngestResult,
    subtitles: Mapping[Path, Sequence[Cue]],
    store: Store,
    model: str,
) -> Transcription:
    """Returns the transcripts of the files that have audio, and neither subtitles nor listed captions.

    The ranks share the files that have no transcript yet. If there are none, torch is not imported.

    Args:
        videos: The videos of the set. Only their time ranges are listened to.
        ingested: The outcome of decoding them.
        subtitles: The subtitles of each source that has any.
        store: The set's store.
        model: A Whisper model's name or folder.
    """
    result = Transcription()
    jobs = []
    for source, spans in _select_spans(videos, ingested, subtitles).items():
        key = ingested.keys[source]
        transcript = read_transcript(store.get_path(key), model)
        if not (transcript and transcript.covers(spans)):
            job = _Job(source, key, store.compute_content_hash(key, source).partition("-")[0], spans)
            transcript = _adopt_transcript(job, store, model)
            if not transcript:
                jobs.append(job)
                continue
        result.cues[source] = transcript.cues
    if jobs:
        world_size = distributed.world_size()
        jobs_by_rank = [jobs[rank::world_size] for rank in range(min(len(jobs), world_size))]
        for part in distributed.scatter_gather(_run_jobs, jobs_by_rank, store, model):
            result.cues |= part
            result.num_transcribed += sum(map(bool, part.values()))
    return result


def drop_transcribed(cues: Iterable[Cue], entry: Path) -> list[Cue]:
    """Returns those of an entry's cues in the text table that did not come from a transcript."""
    transcribed = {cue.text for transcript in read_related_transcripts(entry) for cue in transcript.cues}
    return [cue for cue in cues if cue.text not in transcribed]


def _select_spans(
    videos: Sequence[SourceVideo], ingested: IngestResult, subtitles: Mapping[Path, Sequence[Cue]]
) -> dict[Path, list[Span]]:
    """Returns the stretches to listen to in each file. None of them overlaps another, or holds a gap."""
    captioned = {video.path for video in videos if video.annotations.captions}
    ranges: dict[Path, list[Span]] = defaultdict(list)
    for video in videos:
        header = ingested.headers[video.path]
        if header.sound_samples and video.path not in captioned and not subtitles.get(video.path):
            ranges[video.path] += header.gaps.split(*get_time_range(video, header))
    return {source: _merge_spans(spans) for source, spans in ranges.items()}


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _adopt_transcript(job: _Job, store: Store, model: str) -> Transcript | None:
    """Copies the transcript that a file has under another key, as after a move or a change of `--size`."""
    entry = store.get_path(job.key)
    for transcript in read_related_transcripts(entry):
        if (transcript.model, transcript.source) == (model, job.source_digest) and transcript.covers(
            job.spans
        ):
            write_transcript(entry, transcript)
            return transcript
    return None


def _run_jobs(jobs_by_rank: list[list[_Job]], store: Store, model: str) -> dict[Path, list[Cue]]:
    from vclcli.inference.speech.transcriber import Transcriber  # It loads torch.

    jobs = list(chain.from_iterable(jobs_by_rank))
    transcriber = Transcriber(model)
    cues: dict[Path, list[Cue]] = {}
    total_seconds = sum(end - start for job in jobs for start, end in job.spans)
    done_seconds = 0.0
    with progress_bar("Transcribing") as show:

        def show_progress(seconds: float) -> None:
            show((done_seconds + seconds) / total_seconds, f"{len(cues):,} of {len(jobs):,} videos")

        for job in jobs:
            found = []
            with store.open(job.key) as video:
                for start, end in job.spans:
                    show_progress(0)
                    found += transcriber.transcribe(video, (start, end), show_progress)
                    done_seconds += end - start
            write_transcript(store.get_path(job.key), Transcript(model, job.source_digest, job.spans, found))
            cues[job.source] = found
    return cues
