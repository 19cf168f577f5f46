"""What a detector's files tell without loading it: its classes, and which model it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from vclcli.support.errors import VclError, first_line
from vclcli.support.files import absolute_path, read_json
from vclcli.tracking.io.digests import compute_files_digest

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_CONFIG_FILE = "config.json"
_MAX_CONFIG_BYTES = 2**24
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin")
_UNUSED_CLASS = "N/A"  # COCO's numbers have gaps, which DETR's list of classes fills with this.


class DetectorFiles:
    """A detector in the format of `transformers`. Of one on the hub, only the configuration is fetched.

    Args:
        name: A model's name on the Hugging Face hub, or a local folder.

    Attributes:
        name: The name as the user gave it.
        source: What `transformers` loads it from.
        revision: The commit on the hub, which is loaded even if there is a newer one, so that `identity`
            holds. It is None for a folder.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._is_local = absolute_path(name).is_dir()
        self.source = str(absolute_path(name)) if self._is_local else name
        self._folder = Path(self.source) if self._is_local else _find_snapshot(name)
        self.revision = None if self._is_local else self._folder.name
        if not (self._folder / _CONFIG_FILE).is_file():
            raise VclError(
                f"{name}: it has no {_CONFIG_FILE}. Give the folder of a detector that transformers saved."
            )

    def read_classes(self) -> list[str]:
        """Returns the names of the classes. There are none if the configuration does not list them."""
        config = read_json(self._folder / _CONFIG_FILE, _MAX_CONFIG_BYTES, "Download or save the model again")
        names = config.get("id2label") if isinstance(config, dict) else None
        return sorted(set(map(str, names.values())) - {_UNUSED_CLASS}) if isinstance(names, dict) else []

    @cached_property
    def identity(self) -> str:
        """A text that changes whenever the model does: a digest of its files, or its commit on the hub."""
        if not self._is_local:
            return f"{self.name}@{self.revision}"
        paths = sorted(self._folder.iterdir())
        return compute_files_digest(
            path for path in paths if path.suffix in _MODEL_SUFFIXES and path.is_file()
        )


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Turns any failure to fetch or read the detector `name` into a `VclError`."""
    try:
        yield
    except Exception as error:  # The hub's client raises errors of many classes.
        raise VclError(
            f"{name}: this detector could not be loaded ({first_line(error).rstrip('.')}). Check the name "
            "and the network, or give a model's folder as --detector."
        ) from error


def _find_snapshot(repository: str) -> Path:
    """Returns the model's folder in the hub's cache, which is named after its commit."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with translate_load_errors(repository):
        cached = try_to_load_from_cache(repository, _CONFIG_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _CONFIG_FILE)).parent
