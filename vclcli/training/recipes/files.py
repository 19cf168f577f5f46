"""Finds and parses recipe files, without loading torch. Values stay strings until `schema.py` types them."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import yaml

from vclcli.support.errors import UsageError, VclError, check_format_version, format_suggestion
from vclcli.support.files import StrPath, absolute_path, read_text
from vclcli.support.plugins import find_plugins

DEFAULT_RECIPE = "quick"
RECIPE_FORMAT = 2
FORMAT_KEY = "format"
MAX_RECIPE_BYTES = 65_536

# A wheel holds the built-in recipes inside the package, and a checkout holds them beside it.
_PACKAGE = Path(__file__).parents[2]
_BUILT_IN_FOLDER = _PACKAGE / "_recipes" if (_PACKAGE / "_recipes").is_dir() else _PACKAGE.parent / "recipes"
_PLUGIN_GROUP = "vclcli.recipes"
_COMMAND_COMMENT = re.compile(r"^# vcl (\w+)", re.MULTILINE)
_FORMAT_NUMBER = re.compile(r"\d{1,8}")
_SYNTAX_HINT = "A recipe is lines of `key: value`; see `vcl recipes quick`."


@dataclass(frozen=True)
class RecipeFile:
    """A recipe, as its file holds it.

    Attributes:
        name: The recipe's name, which is the file's name without its extension.
        path: The file's absolute path.
        text: The file's YAML, ready to be copied and edited.
        description: The comment on the file's first line, or "" if there is none.
        verb: The command that runs the recipe: "pretrain", "finetune" or "track".
    """

    name: str
    path: Path
    text: str

    @property
    def description(self) -> str:
        """The comment on the file's first line, or "" if there is none."""
        first_line = self.text.partition("\n")[0]
        return first_line.lstrip("# ").strip() if first_line.startswith("#") else ""

    @property
    def shipped(self) -> bool:
        """Whether this is one of the recipes that come with vcl."""
        return self.path.parent == _BUILT_IN_FOLDER

    @property
    def verb(self) -> str:
        """The command that runs the recipe: "pretrain", "finetune" or "track"."""
        # A built-in recipe states its command in a comment, so that listing them does not load torch.
        command = _COMMAND_COMMENT.search(self.text) if self.shipped else None
        if command:
            return command[1]

        from vclcli.methods import METHODS
        from vclcli.methods.base import Method

        return METHODS.get(self.values().get("method", "").lower(), Method).cli_verb

    def values(self) -> dict[str, str]:
        """Parses the file.

        Returns:
            The keys and their values as strings. The key `format` is among them only if it is not 1.
        """
        values = _parse_flat_yaml(self.text, self.path)
        version = values.pop(FORMAT_KEY, "1")
        number = int(version) if _FORMAT_NUMBER.fullmatch(version) else None
        check_format_version(self.path, number, RECIPE_FORMAT)
        return values if number == 1 else values | {FORMAT_KEY: version}


def list_recipe_names() -> list[str]:
    """Returns the sorted names of the recipes that come with vcl or with an installed package."""
    return sorted({*_list_built_in_names(), *find_plugins(_PLUGIN_GROUP)})


def find_recipe(name: StrPath) -> RecipeFile:
    """Reads a built-in or an installed recipe by its name, or the user's own by its path."""
    path = absolute_path(name)
    lowered = str(name).lower()
    if lowered in _list_built_in_names():
        path = _BUILT_IN_FOLDER / f"{lowered}.yaml"
    elif not path.exists() or path.is_dir():
        if lowered not in find_plugins(_PLUGIN_GROUP):
            advice = format_suggestion(lowered, list_recipe_names())
            raise UsageError(f"{name}: no such recipe or file. {advice}")
        path = _locate_plugin_recipe(lowered)
    return RecipeFile(path.stem, path, read_text(path, MAX_RECIPE_BYTES))


def _list_built_in_names() -> list[str]:
    return [path.stem for path in _BUILT_IN_FOLDER.glob("*.yaml")]


def _locate_plugin_recipe(name: str) -> Path:
    """Returns the file NAME.yaml beside the module that the recipe's entry point names."""
    entry_point = find_plugins(_PLUGIN_GROUP)[name]
    file_name = f"{entry_point.name}.yaml"
    with suppress(ImportError):
        spec = find_spec(entry_point.module)
        if spec and spec.origin and Path(spec.origin).with_name(file_name).is_file():
            return Path(spec.origin).with_name(file_name)
    raise VclError(f"{entry_point.value}: the recipe {file_name} is not beside it. Mend or reinstall it.")


def normalize_key(key: str) -> str:
    """Returns a key in its canonical spelling, so that `Learning-Rate` means `learning_rate`."""
    return key.strip().lower().replace("-", "_")


def merge_overrides(settings: Mapping[str, object] | None, **flags: object) -> dict[str, object]:
    """Merges the keys of `--set` with flags, which win. A flag that is None or False was not given."""
    merged = {normalize_key(key): value for key, value in (settings or {}).items()}
    merged |= {key: value for key, value in flags.items() if value is not None and value is not False}
    return {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in merged.items()
    }


def _parse_flat_yaml(text: str, path: Path) -> dict[str, str]:
    try:
        scalars = _read_scalars(text, path)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(
            f"{path}, line {line}: it is not valid YAML ({error.problem}). {_SYNTAX_HINT}"
        ) from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: it is not a text file. {_SYNTAX_HINT}") from error
    if not scalars:
        raise UsageError(f"{path}: it is empty. {_SYNTAX_HINT}")
    values: dict[str, str] = {}
    for key_event, value_event in zip(scalars[::2], scalars[1::2], strict=False):
        key = normalize_key(key_event.value)
        if key in values:
            raise UsageError(f"{_locate(path, key_event)}: '{key_event.value}' is given twice. Remove one.")
        values[key] = value_event.value
    return values


def _read_scalars(text: str, path: Path) -> list[yaml.ScalarEvent]:
    """Returns the keys and values of one flat mapping, in turn.

    Reading parser events builds no object and expands no alias, and stops at the first nested value.
    """
    scalars = []
    in_mapping = False
    for event in yaml.parse(text.replace("\t", " "), yaml.BaseLoader):
        if isinstance(event, yaml.MappingStartEvent) and not in_mapping:
            in_mapping = True
        elif isinstance(event, yaml.ScalarEvent) and in_mapping and not event.tag:
            scalars.append(event)
        elif isinstance(event, yaml.NodeEvent):
            raise UsageError(f"{_locate(path, event)}: {_explain_refusal(event)}. {_SYNTAX_HINT}")
    return scalars


def _locate(path: Path, event: yaml.Event) -> str:
    return f"{path}, line {event.start_mark.line + 1}" if event.start_mark else str(path)


def _explain_refusal(event: yaml.NodeEvent) -> str:
    if isinstance(event, yaml.AliasEvent):
        return "aliases are not allowed"
    if getattr(event, "tag", None):
        return "tags are not allowed"
    if isinstance(event, yaml.ScalarEvent):
        return "there is no key here"
    return "nested values are not allowed"
