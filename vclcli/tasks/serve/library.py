"""Holds all that a server keeps in memory, and runs its searches."""

import itertools
import shlex
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import anyio

from vclcli.data.build.loose import VideoDecoder
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.segments import LONG_VIDEO_SECONDS
from vclcli.inference.abilities import suggest_pretrained
from vclcli.inference.model import VideoModel
from vclcli.inference.search.searcher import Match, Searcher, get_catalogue
from vclcli.media.companions import is_photo
from vclcli.media.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, get_suffix
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.temporary import translate_tmpdir_errors
from vclcli.tasks.serve.excerpts import Excerpts
from vclcli.tasks.serve.labels import LabelFile
from vclcli.tasks.serve.proposals import Proposer
from vclcli.tasks.serve.recordings import Recordings, Stretch
from vclcli.tasks.serve.schemas import MAX_EXAMPLE_SECONDS, SearchOptions
from vclcli.tasks.serve.thumbnails import Thumbnails

_ONE_PICTURE = StoreSettings(size=32, sampled_frames=1, segment=0)
_UPLOADS_AT_ONCE = 4
_MAX_RECEIVING_SECONDS = 300


class Library:
    """A searchable set of videos, with its labels. Its stretches must come from `recordings`.

    Args:
        model: The searcher's model.
        searcher: The searcher, which the caller closes.
        recordings: The videos of the searcher's set.
        labels: Their labels.
        folder: An empty folder for uploads and excerpts, which the caller deletes.
    """

    def __init__(
        self, model: VideoModel, searcher: Searcher, recordings: Recordings, labels: LabelFile, folder: Path
    ) -> None:
        self._searcher = searcher
        self._catalogue = get_catalogue(searcher)
        self.model = model
        self.data = self._catalogue.data
        self.recordings = recordings
        self.labels = labels
        self.folder = folder
        self.excerpts = Excerpts(folder, self.data.store_settings.frame_rate)
        self.thumbnails = Thumbnails(self._catalogue, recordings)
        self.proposer = Proposer(self._catalogue, recordings)
        self._decoder = VideoDecoder(workers=1)
        self._upload_paths = (folder / f"upload-{number}" for number in itertools.count())
        self._upload_turns = anyio.Semaphore(_UPLOADS_AT_ONCE)

    def load_index(self) -> None:
        """Loads or builds the index now, so that the first client does not wait for it."""
        self._catalogue.list_stretches(LONG_VIDEO_SECONDS, max_count=1)

    def close(self) -> None:
        """Ends the encoders and the decoders."""
        self.excerpts.close()
        self.thumbnails.close()
        self._decoder.close()

    def list_training_commands(self) -> list[str]:
        """Returns the shell commands that learn from the labels: a timeline, or a probe for short clips."""
        prepare = ["prepare", self.recordings.root, "--splits", self.labels.path]
        model_flag = "--weights" if self.model.description.is_frozen else "--checkpoint"
        finetune = ["finetune", model_flag, self.model.path]
        if self.recordings.longest <= LONG_VIDEO_SECONDS:
            finetune.append("--linear")
        return [shlex.join(map(str, ["vcl", *words])) for words in (prepare, finetune)]

    def search(
        self, text: str, like: Sequence[Stretch], unlike: Sequence[Stretch], options: SearchOptions
    ) -> list[Match]:
        """Returns the matches of one query, which is made of a sentence and of examples."""
        require(bool(text.strip() or like), "Give some words, or an example of what is wanted.")
        require(
            all(example.end - example.start <= MAX_EXAMPLE_SECONDS for example in (*like, *unlike)),
            f"An example may last {MAX_EXAMPLE_SECONDS} seconds. Play the video, and select the moment.",
        )
        return self._query(options, text=text.strip() or (), like=like, unlike=unlike)

    async def search_by_upload(
        self, name: str, chunks: AsyncIterator[bytes], options: SearchOptions
    ) -> list[Match]:
        """Saves a photo or a clip under a name of our own, searches by it, and deletes it."""
        suffix = get_suffix(name)
        require(
            suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES,
            f"{name}: it is not named as a video or a photo is. Send a file such as an MP4 or a JPEG.",
        )
        path = next(self._upload_paths).with_suffix(suffix)
        async with self._upload_turns:
            try:
                await _receive(chunks, path)
                return await anyio.to_thread.run_sync(self._search_by_file, path, name, options)
            finally:
                path.unlink(missing_ok=True)

    def _search_by_file(self, path: Path, name: str, options: SearchOptions) -> list[Match]:
        try:
            # One small picture is the quickest way to a length that no header can misstate.
            seconds = self._decoder.decode_one(path, _ONE_PICTURE).header.source.seconds
            require(
                seconds <= LONG_VIDEO_SECONDS,
                f"{name}: it lasts {seconds:.0f} seconds, and a clip to search by may last "
                f"{LONG_VIDEO_SECONDS:.0f}. Cut out the moment, as `vcl cut` does.",
            )
            require(
                "image" in self.model.abilities or not is_photo(path),
                f"{name}: this model reads motion, which a photo lacks. {suggest_pretrained()}",
            )
            return self._query(options, like=[path])
        except VclError as error:
            raise UsageError(str(error).replace(str(path), name)) from error

    def _query(self, options: SearchOptions, **query: Any) -> list[Match]:
        return self._searcher.query(
            **query,
            k=options.k,
            per_video=options.per_video,
            min_score=options.min_score,
            where=options.where,
        )


async def _receive(chunks: AsyncIterator[bytes], path: Path) -> None:
    with translate_tmpdir_errors(), anyio.move_on_after(_MAX_RECEIVING_SECONDS) as deadline:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in chunks:
                await file.write(chunk)
    require(not deadline.cancelled_caught, "The upload took over five minutes. Send a smaller file.")
