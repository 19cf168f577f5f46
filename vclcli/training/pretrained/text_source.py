"""Names the files of a text encoder, which is too large for every run and export to hold a copy."""

import hashlib
from typing import NamedTuple

from vclcli.support.errors import VclError
from vclcli.support.files import absolute_path
from vclcli.training.pretrained.hf_folder import HfFolder, is_on_this_machine, remove_hf_prefix
from vclcli.training.recipes.run_settings import RunSettings

TEXT_KEYS = ("text_weights", "text_digest")

_NUM_PIECES = 256
_PIECE_BYTES = 4096
_DIGEST_LENGTH = 16


class TextSource(NamedTuple):
    """A model from `transformers` that has a text encoder.

    Attributes:
        name: `hf:` and its name on the hub, or the absolute path of its folder.
        digest: A digest of its weights when they were used, or None if any weights of this name will do.
    """

    name: str
    digest: str | None

    @classmethod
    def from_folder(cls, folder: HfFolder) -> "TextSource":
        """Describes the model in a folder, so that it can be found from any working directory."""
        is_local = absolute_path(remove_hf_prefix(folder.name)).is_dir()
        return cls(str(folder.path) if is_local else folder.name, _compute_digest(folder))

    @classmethod
    def from_settings(cls, settings: RunSettings) -> "TextSource | None":
        """Returns the source that a run's recipe records, if any."""
        return cls(settings.text_weights, settings.text_digest) if settings.text_weights else None

    def to_settings(self) -> dict[str, object]:
        """Returns the recipe keys that record this source."""
        return dict(zip(TEXT_KEYS, self, strict=True))

    def open(self) -> HfFolder:
        """Returns the model's files. It downloads nothing, as the user may never have named this model."""
        source = remove_hf_prefix(self.name)
        if not is_on_this_machine(self.name):
            fix = f"Fetch it with `hf download {source}`." if source != self.name else "Put it back there."
            raise VclError(f"{self.name}: this model's words need its text encoder, which is not here. {fix}")
        folder = HfFolder(self.name)
        if self.digest and self.digest != _compute_digest(folder):
            raise VclError(
                f"{self.name}: its weights are no longer those that this model learned from, so its words "
                "would not fit. Put those weights back, or train anew."
            )
        return folder


def _compute_digest(folder: HfFolder) -> str:
    """Returns a digest of evenly spread pieces of the weights' files. All their bytes would take seconds."""
    digest = hashlib.sha256()
    for path in folder.list_weight_files():
        size = path.stat().st_size
        with path.open("rb") as file:
            for piece in range(_NUM_PIECES):
                file.seek(piece * size // _NUM_PIECES)
                digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()[:_DIGEST_LENGTH]
