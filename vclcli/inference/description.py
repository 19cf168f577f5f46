"""The plain description of a trained model, which is the same for a run, an export and named weights."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from vclcli.data.store.entry_format import StoreSettings, extract_source_key
from vclcli.data.store.prepared import PreparedData
from vclcli.methods.networks import Ability, InferenceNetworks
from vclcli.support.errors import VclError
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.schema import Recipe


@dataclass(frozen=True, kw_only=True)
class TrainingRecord:
    """How a model's training went. An export and named weights have the defaults.

    Attributes:
        finished: Whether training reached its end.
        step: The number of steps taken.
        seconds: The time spent training, in seconds.
        loss: The latest training loss.
        clips_per_second: The training throughput.
        data: The folder of the prepared set that it was trained on, or "".
        target: The folder of the prepared set that it was adapted to, or "".
        fingerprint: A digest of the training samples, or "".
        sample_count: The number of training samples, or None if it was not recorded.
        origin: The checkpoint that it started from, or "".
        from_scratch: Whether it took only the architecture from `origin`, and no weights.
    """

    finished: bool = True
    step: int = 0
    seconds: float = 0.0
    loss: float = 0.0
    clips_per_second: float = 0.0
    data: str = ""
    target: str = ""
    fingerprint: str = ""
    sample_count: int | None = None
    origin: str = ""
    from_scratch: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelDescription:
    """Everything about a model except its weights.

    Attributes:
        path: The file that holds the weights, or the name that they were asked for by.
        recipe: The recipe that describes its networks and the clips that they take.
        index_folder: The folder in which its search indexes are kept.
        is_run: Whether it was read from a run's checkpoint.
        networks_class: The class of the networks that the weights are loaded into.
        abilities: The abilities that its method declares. Its weights may lack some of them.
        classes: A classifier's class names, in the order of its outputs.
        vocabulary: The words that its text encoder has learned, or None if none were recorded.
        store_settings: How its training videos were decoded, and so how new videos must be.
        recorded_videos: Its training videos, as stored. `list_training_hashes` interprets them.
        training: How its training went.
        is_frozen: Whether it was read from named weights, which are used as they are.
        text_source: The pretrained model whose text encoder goes with this one, if any.
    """

    path: Path
    recipe: Recipe
    index_folder: Path
    is_run: bool = False
    networks_class: type[InferenceNetworks] = InferenceNetworks
    abilities: frozenset[Ability] = frozenset({"video"})
    classes: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] | None = None
    store_settings: StoreSettings = field(default_factory=StoreSettings)
    recorded_videos: tuple[str, ...] = ()
    training: TrainingRecord = TrainingRecord()
    is_frozen: bool = False
    text_source: TextSource | None = None

    def list_training_hashes(self) -> list[str]:
        """Returns the content hash of every video that the weights have learned from.

        A run of vcl 0.1 recorded file keys, which do not survive copying a video. They are replaced with
        content hashes where the run's prepared sets still exist, and are left as they are otherwise.
        """
        # A content hash holds a hyphen, and a file key does not.
        file_keys = {recorded for recorded in self.recorded_videos if "-" not in recorded}
        hash_of_key: dict[str, str] = {}
        for folder in (self.training.data, self.training.target):
            if folder and file_keys:
                with suppress(VclError):
                    hash_of_key |= _look_up_content_hashes(PreparedData.open(Path(folder)), file_keys)
        return [hash_of_key.get(recorded, recorded) for recorded in self.recorded_videos]


class SavedModel(NamedTuple):
    """A model as its loader read it. `weights` may also hold tensors that only training needs."""

    description: ModelDescription
    weights: Mapping[str, Tensor]

    def to_encoder_only(self) -> "SavedModel":
        """Returns the model without the class heads and the audio and text towers that it has trained."""
        description = replace(
            self.description,
            networks_class=InferenceNetworks,
            abilities=frozenset({"video"}),
            classes=(),
        )
        return SavedModel(description, self.weights)


def _look_up_content_hashes(data: PreparedData, file_keys: set[str]) -> dict[str, str]:
    row_of_key = {}
    for row, entry_key in enumerate(data.entry_keys):
        file_key = extract_source_key(entry_key)
        if file_key in file_keys:
            row_of_key[file_key] = row
    return dict(zip(row_of_key, data.get_content_hashes(row_of_key.values()), strict=True))
