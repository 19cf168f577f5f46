"""The state of a training run, and its file. The file holds tensors and plain values, and never code."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vclcli.methods.base import Method
from vclcli.support.errors import UsageError, VclError, check_format_version
from vclcli.support.files import atomic_write
from vclcli.support.version import __version__
from vclcli.support.workspace import CHECKPOINT_FILE
from vclcli.training.networks import build_method
from vclcli.training.recipes.schema import Recipe, resolve_stored_recipe

# Format 1 lacks `words` and `sample_count`, and its `trained_on` holds file keys instead of content hashes.
CHECKPOINT_FORMAT = 2
# This stands in `trained_on` for weights whose training videos are not known.
UNKNOWN_TRAINING_DATA = "unrecorded"


@dataclass
class Checkpoint:
    """Everything that is needed to resume a run. To use a trained model, open it as a `VideoModel`.

    Attributes:
        path: The checkpoint's file, in the run's folder.
        recipe: The run's resolved recipe.
        data: The folder of the prepared set that it trains on, or "" if its data is of another kind.
        fingerprint: The digest of its training data, which must match when it resumes.
        trained_on: The content hashes of all videos that the weights have learned from, separated by spaces.
            It includes those of the weights that the run started from.
        file_values: What the recipe's file said, so that a resumed run can tell which keys were edited.
        store: The settings with which the prepared set was stored.
        classes: A classifier's class names, in the order of its outputs.
        target: The folder of the prepared set that the run adapts to, or "".
        origin: The path of the checkpoint that the run started from, or "".
        from_scratch: Whether it started from random weights, and took only the architecture from `origin`.
        words: The words of its training text, if the method learns an embedding for each.
        sample_count: The number of training samples, or None if the file does not say.
        step: The number of optimiser steps taken.
        seconds: The time that the run has used, including loading.
        loss: The mean loss of the last few steps.
        clips_per_second: The throughput since the run was started or last resumed.
        finished: Whether the run has reached the end of its schedule.
        weights: The method's state dict. Before the first save, it is empty if the seed decides the weights.
        optimizer: The optimiser's state dict. It is empty before the first save.
    """

    path: Path
    recipe: Recipe
    data: str = ""
    fingerprint: str = ""
    trained_on: str = ""
    file_values: dict[str, str] = field(default_factory=dict)
    store: dict[str, Any] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    target: str = ""
    origin: str = ""
    from_scratch: bool = False
    words: list[str] | None = None
    sample_count: int | None = None
    step: int = 0
    seconds: float = 0.0
    loss: float = 0.0
    clips_per_second: float = 0.0
    finished: bool = False
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Reads a checkpoint from its file or from its run's folder. All tensors are put on the CPU."""
        if path.is_dir():
            path = path / CHECKPOINT_FILE
        if not path.is_file():
            raise UsageError(f"{path}: no such checkpoint. Name the folder that `vcl pretrain` wrote.")
        damaged = (
            f"{path}: it is cut short, damaged, or no checkpoint of vcl's. Copy it again, or train anew."
        )
        stored = _read_archive(path)
        if not isinstance(stored, dict):
            raise VclError(damaged)
        check_format_version(path, stored.get("format"), CHECKPOINT_FORMAT)
        try:
            return _from_stored(path, stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise VclError(damaged) from error

    def save(self) -> None:
        """Writes the file atomically."""
        # It goes through memory, because torch turns a full disk into an error that does not name the cause.
        buffer = io.BytesIO()
        torch.save(_to_stored(self), buffer)
        with atomic_write(self.path) as file:
            file.write(buffer.getbuffer())

    def load_method(self, samples: int, device: torch.device, labels: Sequence[int] = ()) -> Method:
        """Builds the run's method for training, and loads the weights into it if there are any yet.

        Args:
            samples: The number of training samples.
            device: The device to put the method on.
            labels: Each sample's class index, or -1 if it has no label.
        """
        method = build_method(
            self.recipe, samples, device, len(self.classes), labels, state_dict=self.weights
        )
        if self.weights:
            try:
                method.load_state_dict(self.weights)
            except RuntimeError as error:
                raise VclError(f"{self.path}: its weights do not fit its recipe. Train anew.") from error
        return method

    def add_trained_on(self, content_hashes: Iterable[str]) -> None:
        """Records that the weights learn from the videos with these content hashes."""
        self.trained_on = " ".join(dict.fromkeys([*self.trained_on.split(), *content_hashes]))

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the tensors on the CPU, because another rank must not open this one's GPU to read them."""
        return vars(self) | {"weights": _to_cpu(self.weights), "optimizer": _to_cpu(self.optimizer)}


def _to_stored(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns the contents of a checkpoint's file. These keys are the format, so they must not change."""
    return {
        "format": CHECKPOINT_FORMAT,
        "vcl": __version__,
        "name": checkpoint.recipe.name,
        "recipe": checkpoint.recipe.to_dict(),
        "data": checkpoint.data,
        "fingerprint": checkpoint.fingerprint,
        "trained_on": checkpoint.trained_on,
        "file_values": checkpoint.file_values,
        "store": checkpoint.store,
        "classes": checkpoint.classes,
        "target": checkpoint.target,
        "origin": checkpoint.origin,
        "from_scratch": checkpoint.from_scratch,
        "words": checkpoint.words,
        "sample_count": checkpoint.sample_count,
        "step": checkpoint.step,
        "seconds": checkpoint.seconds,
        "loss": checkpoint.loss,
        "clips_per_second": checkpoint.clips_per_second,
        "finished": checkpoint.finished,
        "weights": checkpoint.weights,
        "optimizer": checkpoint.optimizer,
    }


def _from_stored(path: Path, stored: dict[str, Any]) -> Checkpoint:
    """Builds a checkpoint from the contents of a file in format 1 or 2. A missing key raises KeyError."""
    return Checkpoint(
        path=path,
        recipe=resolve_stored_recipe(stored["name"], stored["recipe"], path),
        data=stored["data"],
        fingerprint=stored["fingerprint"],
        trained_on=stored["trained_on"],
        file_values=stored["file_values"],
        store=stored["store"],
        classes=stored["classes"],
        target=stored["target"],
        origin=stored["origin"],
        from_scratch=stored["from_scratch"],
        words=stored.get("words"),  # Format 1 lacks it.
        sample_count=stored.get("sample_count"),  # Format 1 lacks it.
        step=stored["step"],
        seconds=stored["seconds"],
        loss=stored["loss"],
        clips_per_second=stored["clips_per_second"],
        finished=stored["finished"],
        weights=stored["weights"],
        optimizer=stored["optimizer"],
    )


def _read_archive(path: Path) -> object:
    """Returns what `torch.save` wrote to the file, or None if the file is damaged or holds code."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip() is not None:  # torch itself ignores the archive's checksums.
                return None
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch's unpickler raises errors of many unrelated classes.
            return None


def _to_cpu(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_cpu(item) for key, item in value.items()}
    return value.cpu() if isinstance(value, Tensor) else value
