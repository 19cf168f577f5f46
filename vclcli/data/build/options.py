"""The options that a prepared set remembers, and their form in the set's metadata."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.split import DEFAULT_TEST_FRACTION, RandomSplit
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.prepared import DATA_FORMAT_VERSION, parse_store_settings
from vclcli.data.store.transcripts import DEFAULT_TRANSCRIBER
from vclcli.support.errors import require
from vclcli.support.files import absolute_path
from vclcli.support.version import __version__


def parse_random_split(metadata: Mapping[str, Any]) -> RandomSplit | None:
    """Returns how a set's test split was drawn, or None if it was not random."""
    stored = metadata.get("drawn_split")
    return RandomSplit(seed=stored["seed"], test_share=stored["test_share"]) if stored else None


@dataclass(frozen=True)
class PrepareOptions:
    """The arguments of `prepare` that a set remembers. Each field has the name of its argument."""

    splits: str | None = None
    split: int | None = None
    column: Sequence[str] = ()
    labels: bool = True
    test_share: float | None = None
    seed: int = 0
    size: int = StoreSettings.size
    frame_rate: float = StoreSettings.frame_rate
    shots: bool = StoreSettings.shots
    segment: float | None = None
    transcribe: bool = False
    transcriber: str = DEFAULT_TRANSCRIBER

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any], *, has_labels: bool) -> "PrepareOptions":
        """Reads the options from a set's metadata, with defaults for any that it lacks.

        The metadata of vcl 0.1 has no `options`. Some of them follow from its random split, and from whether
        the set has labels.
        """
        drawn_split = dict(metadata.get("drawn_split") or {})
        if has_labels and drawn_split.get("test_share") == DEFAULT_TEST_FRACTION:
            del drawn_split["test_share"]
        options = metadata.get("options", drawn_split)
        store = parse_store_settings(metadata)
        return cls(
            splits=options.get("splits"),
            split=options.get("split"),
            column=options.get("column", cls.column),
            labels=options.get("labels", cls.labels),
            test_share=options.get("test_share"),
            seed=options.get("seed", cls.seed),
            size=store.size,
            frame_rate=store.frame_rate,
            shots=store.shots,
            segment=metadata.get("segment"),
            transcribe=options.get("transcribe", cls.transcribe),
            transcriber=options.get("transcriber", cls.transcriber),
        )

    @property
    def store_settings(self) -> StoreSettings:
        """The options that shape the stored videos."""
        return StoreSettings(self.size, self.frame_rate, self.shots)

    @property
    def list_context(self) -> ListContext:
        """The options that decide how lists are read."""
        return ListContext.from_flags(self.column, self.labels)

    def with_overrides(self, given: Mapping[str, Any], previous_source: str, source: str) -> "PrepareOptions":
        """Returns these options with the given flags applied.

        Args:
            given: The flags of this call, by the names of the fields.
            previous_source: The source from which the set was prepared.
            source: The source of this call. If it has moved, the remembered lists may have moved with it.
        """
        if "splits" in given:
            # The remembered split number and columns belong to the remembered lists.
            kept = self if given["splits"] == self.splits else replace(self, split=None, column=())
            return replace(kept, **given)
        if not self.splits or os.path.exists(self.splits):
            return replace(self, **given)
        moved = absolute_path(Path(source, os.path.relpath(self.splits, previous_source)))
        require(
            moved.exists(),
            f"{self.splits}: this set takes its split from there, and it is gone. Give its new place as "
            "--splits, or start anew with --overwrite.",
        )
        return replace(self, splits=str(moved), **given)

    def to_metadata(self, source: str, random_split: RandomSplit | None, mounts: list[str]) -> dict[str, Any]:
        """Returns the content of the set's `vcl-data.json`.

        Args:
            source: The folder or file from which the set is prepared, or `-` for a sequence of paths.
            random_split: How the test split was drawn, if it was random.
            mounts: The mount points above the videos.
        """
        drawn_split = None
        if random_split:
            drawn_split = {"seed": random_split.seed, "test_share": random_split.test_share}
        return {
            "format": DATA_FORMAT_VERSION,
            "vcl": __version__,
            "source": source,
            "store": self.store_settings.to_json(),
            "segment": self.segment,
            "drawn_split": drawn_split,
            "options": {
                "splits": self.splits,
                "split": self.split,
                "column": list(self.column),
                "labels": self.labels,
                "test_share": self.test_share,
                "seed": self.seed,
                "transcribe": self.transcribe,
                "transcriber": self.transcriber,
            },
            "mounts": mounts,
        }
