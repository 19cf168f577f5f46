"""The files of a model in the format of `transformers`, in a user's folder or from the Hugging Face hub.

Only the library's own classes are built, from plain sizes and switches, so no code from the files ever runs.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from vclcli.core.backbones.hf_families import FAMILIES, build_config, import_transformers
from vclcli.support.errors import UsageError, VclError, first_line, require
from vclcli.support.files import StrPath, absolute_path, read_json
from vclcli.support.reporting import console, format_truncated_list, log

HF_PREFIX = "hf:"
CONFIG_FILE = "config.json"

_MAX_CONFIG_BYTES = 2**24
_PROCESSOR_FILES = ("preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json")
_SMALL_FILES = ("*.json", "*.txt", "*.model")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "spiece.model")
# The library reads a torch file as tensors alone.
_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
_WHOLE_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_WITH_TEXT = ("siglip", "clip")
# Published VideoMAE files hold no bias for the attention's keys, which would cancel in the softmax anyway.
_OPTIONAL_WEIGHTS = ("key.bias", "k_proj.bias", "mask_token")


class HfFolder:
    """Reads a model's parts on demand. A model on the hub is downloaded, unless it is in the hub's cache.

    Args:
        name: `hf:` and a name on the hub, or a folder with or without that prefix.

    Attributes:
        name: The name as the user gave it.
        path: The folder that holds the files.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        source = remove_hf_prefix(name)
        require(bool(source), f"'{name}' names no model. Give one as in hf:facebook/dinov2-small.")
        is_local = absolute_path(source).is_dir()
        # The configuration comes first, so that a model of another kind is refused before it is downloaded.
        self.path = absolute_path(source) if is_local else self._find_config(source)
        self._values = self._read_config()
        if not is_local and not self._is_complete():
            self._download_rest(source)

    @property
    def has_text(self) -> bool:
        """Whether the model has a text encoder."""
        return self._values["model_type"] in _WITH_TEXT

    @cached_property
    def vision_config(self) -> Any:
        """The configuration of the vision network."""
        return self._build_config("vision")

    @cached_property
    def text_config(self) -> Any:
        """The configuration of the text encoder."""
        return self._build_config("text")

    def list_weight_files(self) -> list[Path]:
        """Returns the files that the weights are read from."""
        return next((files for pattern in _WEIGHT_PATTERNS if (files := sorted(self.path.glob(pattern)))), [])

    def load_processor(self) -> Any | None:
        """Returns the library's image or video processor, or None if the folder does not describe one."""
        if not self._has_any(_PROCESSOR_FILES):
            return None
        with self._reading("preprocessing"):
            if FAMILIES[
                self.vision_config.model_type
            ].reads_video:  # It also reads an image processor's file.
                return self.get_processor_class().from_pretrained(self.path)
            return import_transformers().AutoImageProcessor.from_pretrained(
                self.path, trust_remote_code=False
            )

    def get_processor_class(self) -> Any:
        """Returns the class of the usual processor of the vision network's family."""
        return getattr(import_transformers(), FAMILIES[self.vision_config.model_type].processor_class)

    def load_network(self, class_name: str, config: Any) -> Any:
        """Returns one of the library's networks with the model's weights, in float32 and in eval mode."""
        with self._reading("weights"):
            network, report = getattr(import_transformers(), class_name).from_pretrained(
                self.path, config=config, dtype=torch.float32, output_loading_info=True
            )
        missing = sorted(key for key in report["missing_keys"] if not key.endswith(_OPTIONAL_WEIGHTS))
        if missing == ["visual_projection.weight"]:
            raise VclError(
                f"{self.name}: it lacks CLIP's projection. Save it as a CLIPModel, or with its projection."
            )
        if missing:
            raise VclError(
                f"{self.name}: its weights lack {format_truncated_list(missing, 1)}. Name a whole model."
            )
        return network.eval()

    def load_joint_network(self) -> Any:
        """Returns the network that holds both the vision network and the text encoder."""
        values = {"text_config": self.text_config.to_dict(), "vision_config": self.vision_config.to_dict()}
        config = build_config(self._values | values)
        return self.load_network("SiglipModel" if config.model_type == "siglip" else "CLIPModel", config)

    def load_tokenizer(self) -> Any:
        """Returns the tokeniser of the text encoder."""
        # Without any of these, the library would make up an empty vocabulary.
        if not self._has_any(_TOKENIZER_FILES):
            raise VclError(f"{self.name}: it has no tokeniser. Save the model's processor in its folder too.")
        with self._reading("tokeniser"):
            return import_transformers().AutoTokenizer.from_pretrained(self.path, trust_remote_code=False)

    def _build_config(self, part: str) -> Any:
        values = self._values
        with self._reading("configuration"):
            if self.has_text:
                own = values.get(f"{part}_config_dict") or values.get(f"{part}_config") or {}
                shared = {"projection_dim": values.get("projection_dim", 512)}
                values = own | shared | {"model_type": f"{values['model_type']}_{part}_model"}
            return build_config(values)

    def _read_config(self) -> dict[str, Any]:
        path = self.path / CONFIG_FILE
        require(
            path.is_file(), f"{self.name}: it has no {CONFIG_FILE}. Name a model that transformers saved."
        )
        values = read_json(path, _MAX_CONFIG_BYTES, "Download or save the model again")
        kind = str(values.get("model_type", "unknown")) if isinstance(values, dict) else "unknown"
        self._check_kind(kind)
        return dict(values)

    def _check_kind(self, kind: str) -> None:
        """Refuses a `model_type` that this class does not read."""
        require(
            not kind.startswith("siglip2"),
            f"{self.name}: vcl does not run NaFlex models, whose input has no fixed shape. Name a SigLIP 2 "
            "of a fixed size, such as hf:google/siglip2-base-patch16-224.",
        )
        if kind not in (*FAMILIES, *_WITH_TEXT):
            titles = ", ".join(dict.fromkeys(family.title for family in FAMILIES.values()))
            raise UsageError(
                f"{self.name}: its model_type is '{kind}', and vcl runs no code from a model's files. Name a "
                f"model of one of these families: {titles}. Give a timm model by its name or its file."
            )

    def _has_any(self, names: Sequence[str]) -> bool:
        return any((self.path / name).is_file() for name in names)

    def _is_complete(self) -> bool:
        """Returns whether the cache holds all that is needed. The hub is asked about weights in shards."""
        has_tokenizer = not self.has_text or self._has_any(_TOKENIZER_FILES)
        return has_tokenizer and self._has_any(_PROCESSOR_FILES) and self._has_any(_WHOLE_WEIGHTS)

    def _find_config(self, repository: str) -> Path:
        """Returns the model's folder in the cache, with its configuration downloaded if need be."""
        from huggingface_hub import try_to_load_from_cache

        with self._fetching():
            cached = try_to_load_from_cache(repository, CONFIG_FILE)
            return Path(cached).parent if isinstance(cached, str) else _download(repository, [CONFIG_FILE])

    def _download_rest(self, repository: str) -> None:
        """Fetches the weights last, so that a download that was cut off never counts as complete."""
        with self._fetching():
            self.path = _download(repository, _SMALL_FILES)
            is_new = not any(any(self.path.glob(pattern)) for pattern in _WEIGHT_PATTERNS)
            if is_new:
                log.info("Downloading %s. It is kept in the cache of Hugging Face.", repository)
            for pattern in _WEIGHT_PATTERNS:
                self.path = _download(repository, [pattern], shows_progress=is_new)
                if any(self.path.glob(pattern)):
                    break

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The hub's client raises errors of many unrelated classes.
            raise VclError(
                f"{self.name}: there is no such folder, and the model could not be fetched "
                f"({first_line(error).rstrip('.')}). Check the name and the network."
            ) from error

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The library raises errors of many unrelated classes.
            raise VclError(
                f"{self.name}: its {part} cannot be read ({first_line(error).rstrip('.')}). Download or save "
                "the model again."
            ) from error


def remove_hf_prefix(weights: StrPath) -> str:
    """Returns a value of `--weights` without any `hf:`, which leaves a path if the weights are local."""
    name = os.fspath(weights)
    return name[len(HF_PREFIX) :].strip() if name.lower().startswith(HF_PREFIX) else name


def is_on_this_machine(name: str) -> bool:
    """Checks that a model is a folder, or that the hub's cache holds it."""
    from huggingface_hub import try_to_load_from_cache

    source = remove_hf_prefix(name)
    if absolute_path(source).is_dir() or source == name:
        return absolute_path(source).is_dir()
    with suppress(ValueError):  # It is no valid name.
        return isinstance(try_to_load_from_cache(source, CONFIG_FILE), str)
    return False


def _download(repository: str, patterns: Sequence[str], *, shows_progress: bool = False) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    if constants.HF_HUB_DISABLE_PROGRESS_BARS is None:  # Otherwise the user has chosen.
        (enable_progress_bars if shows_progress and console.is_terminal else disable_progress_bars)()
    return Path(snapshot_download(repository, allow_patterns=list(patterns), ignore_patterns="*/*"))
