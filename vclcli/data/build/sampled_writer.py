"""Turns one source into a sampled entry, which holds a few lossless pictures of each sample and no audio."""

import io
from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from vclcli.data.build.writer import write_separate_audio
from vclcli.data.store.entry_format import (
    SAMPLED_KEYFRAME_INTERVAL,
    EntryHeader,
    StoreSettings,
    write_entry_footer,
)
from vclcli.data.store.segments import list_video_spans
from vclcli.media.companions import find_sidecar_audio
from vclcli.media.encoder import encode_losslessly
from vclcli.media.gaps import find_gaps, restrict_gaps
from vclcli.media.indexed_sampler import IndexedSampler
from vclcli.media.packet_table import IrregularVideoError
from vclcli.media.plain_sampler import PlainSampler
from vclcli.media.quick_sampler import QuickSampler, open_quick_sampler
from vclcli.media.slots import divide_into_slots


def write_sampled_entry(
    source: Path, file: IO[bytes], settings: StoreSettings, on_progress: Callable[[], None], threads: int = 1
) -> None:
    """Writes an entry that has one picture for each of the equal slots of each sample.

    A picture has the start of its slot as its timestamp, so a reader finds it anywhere in the slot.

    Args:
        source: A video file, a picture or a folder of frames.
        file: An empty, seekable file to write to.
        settings: How the video is stored. Its `sampled_frames` is the number of slots in a sample.
        on_progress: A function that is called for each packet or frame, from any thread.
        threads: The number of threads that may decode a video. The entry is the same for any number.
    """
    with (
        suppress(IrregularVideoError),
        open_quick_sampler(source, settings.size, on_progress, threads) as sampler,
    ):
        return _write(sampler, file, settings, on_progress)
    arguments = (source, settings.frame_rate, settings.size, on_progress)
    if settings.within:
        with suppress(IrregularVideoError):
            return _write(IndexedSampler(*arguments), file, settings, on_progress)
    return _write(PlainSampler(*arguments), file, settings, on_progress)


def _write(
    sampler: QuickSampler | IndexedSampler | PlainSampler,
    file: IO[bytes],
    settings: StoreSettings,
    on_progress: Callable[[], None],
) -> None:
    file.seek(0)  # Another sampler may have given up half-way.
    file.truncate()
    decoder, normalizer = sampler.source, sampler.normalizer
    frame_times = decoder.timeline.select_kept(sampler.frame_times)
    gaps = find_gaps(frame_times.times, frame_times.seconds)
    metadata = decoder.describe(frame_times, gaps, normalizer.display_size)
    audio_path = find_sidecar_audio(decoder.path)
    gaps = decoder.check_gaps_by_sound(gaps, audio_path, frame_times.origins, on_progress)
    if audio_path:  # The audio is not kept, but it says how long a still lasts.
        metadata = write_separate_audio(io.BytesIO(), audio_path, metadata, gaps, on_progress)
    if settings.within:
        gaps = restrict_gaps(gaps, settings.within, metadata.seconds)

    spans = settings.spans or list_video_spans(metadata.seconds, settings.segment, gaps)
    slots = divide_into_slots(spans or [(0.0, metadata.seconds)], settings.sampled_frames)
    # In a short or a slow video, one frame stands for several slots.
    repeats = Counter(sampler.choose_frames(slots))
    packets = encode_losslessly(sampler.read(list(repeats)), normalizer.output_size)
    offsets = array("Q", [0])
    for packet, count in zip(packets, repeats.values(), strict=True):
        for _ in range(count):
            offsets.append(offsets[-1] + file.write(packet))

    width, height = normalizer.output_size
    header = EntryHeader(
        source=metadata,
        width=width,
        height=height,
        frames=len(slots),
        keyframe_interval=SAMPLED_KEYFRAME_INTERVAL,
        table_offset=offsets[-1],
        shots=[],
        sound_samples=0,
        text_bytes=0,
        origins=frame_times.origins,
        gaps=gaps,
    )
    write_entry_footer(file, offsets, array("d", (start for start, _ in slots)), header)
