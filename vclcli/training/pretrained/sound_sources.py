"""Reads the list of things that make sounds, and embeds their names with an image model's text encoder."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
import yaml
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from vclcli.support import workspace
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.files import absolute_path, atomic_write
from vclcli.support.reporting import progress_bar
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.pretrained.text_tower import TextTower

# It gives the descriptions of each thing's sounds, by the thing's name. Silent things have none.
SoundSources = dict[str, list[str]]

_BUILT_IN = Path(__file__).with_suffix(".yaml")
_MAX_FILE_BYTES = 2**16
_NAME_TEMPLATE = "a photo of a {}."
_BATCH_SIZE = 16


def read_sound_sources(addition: str | None = None) -> SoundSources:
    """Returns the built-in list. The entries of the file `addition` join it, or replace those of its name."""
    sources = _read_file(_BUILT_IN)
    return sources | _read_file(absolute_path(addition)) if addition else sources


def embed_names(source: TextSource, names: Sequence[str]) -> Tensor:
    """Returns unit vectors (K, D). They take up to a minute on a CPU, so the workspace keeps them."""
    sentences = [_NAME_TEMPLATE.format(name) for name in names]
    key = hashlib.sha256(json.dumps([source, sentences]).encode()).hexdigest()[:16]
    path = workspace.home() / "names" / f"{key}.safetensors"
    with suppress(OSError, SafetensorError, KeyError):
        return load_file(path)["vectors"]

    tower = TextTower(source.open())
    batches = []
    with progress_bar("Embedding the names of things") as show:
        for start in range(0, len(sentences), _BATCH_SIZE):
            show(start / len(sentences), f"{start:,} of {len(sentences):,}")
            batches.append(torch.from_numpy(tower.embed(sentences[start : start + _BATCH_SIZE])))
    vectors = torch.cat(batches)
    with suppress(VclError), atomic_write(path) as file:  # A read-only workspace only costs time.
        file.write(save({"vectors": vectors}))
    return vectors


def _read_file(path: Path) -> SoundSources:
    require(path.is_file(), f"{path}: no such file. Check sound_sources.")
    require(
        path.stat().st_size <= _MAX_FILE_BYTES,
        f"{path}: it is larger than {_MAX_FILE_BYTES // 1024} KiB. List fewer sound sources.",
    )
    try:
        # This loader leaves every word as text, even "no" and "808".
        return TypeAdapter(SoundSources).validate_python(yaml.load(path.read_bytes(), yaml.BaseLoader))
    except (yaml.YAMLError, ValidationError, RecursionError) as error:
        raise UsageError(
            f"{path}: it is no list of sound sources. Write a line for each thing, such as "
            "`dog: [a dog barking, a dog howling]`."
        ) from error
