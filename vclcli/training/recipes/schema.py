"""Resolves a recipe: merges its layers of values, checks them, and gives them their types."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import ValidationError

from vclcli.core.backbones import list_backbones
from vclcli.data.augment.params import COLOR_KEYS, AugmentSettings
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import MissingPluginError, UsageError, VclError
from vclcli.support.settings import NotInstalledError, Settings, describe_validation_error, one_of
from vclcli.training.recipes.files import FORMAT_KEY, normalize_key
from vclcli.training.recipes.plugin_keys import list_plugin_options
from vclcli.training.recipes.run_settings import DEFAULT_METHOD, RunSettings

NULL_STRINGS = ("", "~", "null", "none")  # Each of these, in any letter case, unsets a key.

DURATION_KEYS = ("steps", "epochs", "minutes")
# These keys suit a run to a machine. Like the duration, they may change when it resumes.
MACHINE_KEYS = (
    "device",
    "precision",
    "workers",
    "memory_gb",
    "save_seconds",
    "compile",
    "chunk_clips",
    "loss_tile",
)
_OPTIMIZER_KEYS = (
    "optimizer",
    "optimizer_momentum",
    "adam_beta2",
    "learning_rate",
    "weight_decay",
    "final_weight_decay",
    "warmup",
    "schedule",
    "milestones",
    "clip_grad_norm",
    "batch_size",
)
# Work that needs less than these limits still keeps to them, so they are never refused as unused.
_UPPER_LIMIT_KEYS = ("steps", "minutes", "batch_size")
_PAPER_PREFIX = "paper."
# With --paper, only these of a recipe's plain keys stay in force.
_KEYS_BESIDE_PAPER = ("method", "weights", "seed", *MACHINE_KEYS)

_Section = TypeVar("_Section", bound=Settings)


@dataclass(frozen=True)
class Recipe:
    """A recipe whose keys have been checked, typed and given their defaults.

    Attributes:
        name: The recipe's name, which a run's folder is named after.
        run: The keys that every method has.
        augmentation: The keys for augmentation.
        options: The method's own keys.
        plugin_values: The keys that its loss, sampler and augmentations add, if they come from plugins.
    """

    name: str
    run: RunSettings
    augmentation: AugmentSettings
    options: Settings
    plugin_values: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Returns every key with its value, in one flat dict."""
        sections = self.run.model_dump() | self.augmentation.model_dump() | self.options.model_dump()
        return sections | self.plugin_values

    def to_yaml(self) -> str:
        """Returns the text of a recipe file that resolves to this recipe."""
        # The formats differ only in their `paper.` keys, of which this has none.
        return yaml.safe_dump({FORMAT_KEY: 1} | self.to_dict(), sort_keys=False)

    def unused_keys(self) -> dict[str, str]:
        """Returns the keys that have no effect beside the other values, each with the reason."""
        unused = self.run.unused_keys() | self.augmentation.unused_keys()
        views = {self.run.view, getattr(self.options, "second_view", self.run.view)}
        if views == {"flow"}:
            unused |= dict.fromkeys(COLOR_KEYS, "view is flow")
        method = METHODS.get(self.run.method, Method)
        if method.learns_from_teacher:
            unused.pop("image_model", None)
        if not method.takes_steps(self.options):
            # The features that are fitted include those of mirror images, if flip_chance allows them.
            augmentation_keys = AugmentSettings.model_fields.keys() - {"flip_chance"}
            step_keys = [*_OPTIMIZER_KEYS, *DURATION_KEYS, *augmentation_keys]
            unused |= dict.fromkeys(step_keys, "a linear probe takes no steps")
        return unused | self.options.unused_keys()

    def check_overrides_used(
        self, overrides: Mapping[str, Any], also_unused: Mapping[str, str] | None = None
    ) -> None:
        """Checks that each key of `--set` has an effect. A recipe's file may hold keys that have none.

        Args:
            overrides: The keys that were given on the command line.
            also_unused: Further keys that have no effect in this command, each with the reason.
        """
        unused = self.unused_keys() | dict(also_unused or {})
        for given_key in overrides:
            key = normalize_key(given_key)
            if key in unused and key not in _UPPER_LIMIT_KEYS:
                raise UsageError(f"Setting {key} would change nothing, since {unused[key]}. Leave it out.")


def resolve_recipe(
    name: str, values: Mapping[str, Any], origin: object, overrides: Mapping[str, Any]
) -> Recipe:
    """Checks a recipe's keys, converts their values and fills in the defaults.

    The overrides win over the values that `select_values` takes, which win over the method's defaults.

    Args:
        name: The recipe's name.
        values: Its keys and values, either typed or as strings.
        origin: Where the values were read from, for error messages.
        overrides: The keys that were given on the command line.
    """
    overrides = {normalize_key(key): value for key, value in overrides.items()}
    selected = select_values(values, origin, overrides)
    raw = _RawRecipe(_overlay(selected, overrides), origin, overrides.keys())
    method = METHODS[raw.validate(_MethodChoice).method]
    raw = replace(raw, values={**method.recipe_defaults, **raw.values})
    recipe = Recipe(
        name, raw.validate(RunSettings), raw.validate(AugmentSettings), raw.validate(method.Options)
    )

    recipe = _add_plugin_values(recipe, raw)
    # The file's keys for a part that the command line has replaced are merely unused.
    replaced_keys = {key for options in list_plugin_options(selected) for key in options.model_fields}
    _check_keys_known(recipe, raw, replaced_keys - overrides.keys())
    takes_image_model = (
        INSTALLED_BACKBONES[recipe.run.backbone].uses_image_model or method.learns_from_teacher
    )
    if "image_model" in overrides and not takes_image_model:
        raise UsageError(
            f"image_model needs one of these as the backbone: {', '.join(list_backbones('timm'))}."
        )
    if method.takes_steps(recipe.options) and all(getattr(recipe.run, key) is None for key in DURATION_KEYS):
        raise UsageError(f"{origin}: it does not say how long to train. Give --steps or --minutes.")
    return recipe


def resolve_stored_recipe(name: str, values: Mapping[str, Any], origin: object) -> Recipe:
    """Resolves the settings of a run, in which an unknown name means that a package is missing."""
    with _explain_missing_plugin(values, origin):
        return resolve_recipe(name, values, origin, {})


def resolve_recipe_for_inference(
    name: str, values: Mapping[str, Any], origin: object, *, is_classifier: bool
) -> Recipe:
    """Resolves the settings of an export, even if parts that only training needs are not installed.

    The keys of such parts are kept as they are, unchecked. A classifier needs its method's keys too.
    """
    method = str(values["method"])
    if is_classifier or method in METHODS.built_in:
        with suppress(MissingPluginError):
            return resolve_recipe(name, values, origin, {})
    raw = _RawRecipe({**values, "method": DEFAULT_METHOD, "augment": None}, origin)
    with _explain_missing_plugin(values, origin):
        run = raw.validate(RunSettings).model_copy(update={"method": method})
        options = raw.validate(METHODS[method].Options if is_classifier else Settings)
    recipe = Recipe(name, run, raw.validate(AugmentSettings), options)
    checked = recipe.to_dict().keys() - {"augment"}
    return replace(recipe, plugin_values={key: value for key, value in values.items() if key not in checked})


@contextmanager
def _explain_missing_plugin(values: Mapping[str, Any], origin: object) -> Iterator[None]:
    try:
        yield
    except MissingPluginError as error:
        message = f"{origin}: its {error.key}, {values[error.key]}, is not installed. Install its package."
        raise MissingPluginError(message, error.key) from None


def select_values(values: Mapping[str, Any], origin: object, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of a recipe's values that apply, all under plain keys.

    If `paper` is true, the `paper.` keys take the place of the plain ones. In format 1 they lie over them.
    """
    plain_values = {}
    paper_values = {}
    for key, value in values.items():
        if key.startswith(_PAPER_PREFIX):
            paper_values[key.removeprefix(_PAPER_PREFIX)] = value
        elif key != FORMAT_KEY:
            plain_values[key] = value
    if not _RawRecipe({**plain_values, **overrides}, origin, overrides.keys()).validate(_PaperSwitch).paper:
        return plain_values
    if not paper_values:
        # The stored recipe of a run with --paper says `paper: true`, and holds its values as plain keys.
        if not _RawRecipe(plain_values, origin).validate(_PaperSwitch).paper:
            raise UsageError(f"{origin}: it has no settings from a paper. Leave out --paper.")
        return plain_values
    if FORMAT_KEY in values:
        plain_values = {key: value for key, value in plain_values.items() if key in _KEYS_BESIDE_PAPER}
    return _overlay(plain_values, paper_values) | {"paper": True}


class _MethodChoice(Settings):
    """The key `method` alone, which must be read before the other keys get their defaults."""

    method: Annotated[str, one_of(METHODS)] = DEFAULT_METHOD


class _PaperSwitch(Settings):
    """The key `paper` alone, which must be read before the other keys can be merged."""

    paper: bool = False


@dataclass(frozen=True)
class _RawRecipe:
    """Unchecked values that remember where they came from, so that an error can say so."""

    values: Mapping[str, Any]
    origin: object
    overridden_keys: Collection[str] = ()

    def get_source(self, key: str) -> object:
        return "The command line" if key in self.overridden_keys else self.origin

    def validate(self, model: type[_Section]) -> _Section:
        """Builds `model` from the values of its own keys, and ignores the others."""
        given = {key: self.values[key] for key in model.model_fields if key in self.values}
        try:
            return model(**{key: _parse_null(value) for key, value in given.items()})
        except ValidationError as error:
            key, message = describe_validation_error(error, given)
            message = f"{self.get_source(key)}: {message}"
            if key in self.overridden_keys and "," in str(given[key]):
                message += " To try several values, give `vcl pretrain` --sweep KEY=A,B."
            if isinstance(error.errors()[0].get("ctx", {}).get("error"), NotInstalledError):
                raise MissingPluginError(message, key) from None
            raise UsageError(message) from None


def _parse_null(value: Any) -> Any:
    return None if str(value).strip().lower() in NULL_STRINGS else value


def _overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Merges two layers of values. A duration above replaces the one below, in whichever unit that is."""
    if any(key in above for key in DURATION_KEYS):
        below = {key: value for key, value in below.items() if key not in DURATION_KEYS}
    return {**below, **above}


def _add_plugin_values(recipe: Recipe, raw: _RawRecipe) -> Recipe:
    """Checks the keys that plugins add, and hands their values to the sections that build those parts."""
    taken = recipe.to_dict()
    plugin_values: dict[str, Any] = {}
    for options in list_plugin_options(taken):
        for key in options.model_fields.keys() & {*taken, *plugin_values}:
            raise VclError(f"{options.__module__}: its key '{key}' is taken by another part. Rename it.")
        plugin_values |= raw.validate(options).model_dump()
    recipe.augmentation._plugin_values = recipe.options._plugin_values = plugin_values
    return replace(recipe, plugin_values=plugin_values)


def _check_keys_known(recipe: Recipe, raw: _RawRecipe, tolerated: set[str]) -> None:
    known_keys = recipe.to_dict().keys()
    unknown_keys = raw.values.keys() - known_keys - tolerated
    if not unknown_keys:
        return
    key = min(unknown_keys)
    close = get_close_matches(key, known_keys, n=1, cutoff=0.5)
    suggestion = f"Did you mean '{close[0]}'? " if close else ""
    raise UsageError(
        f"{raw.get_source(key)}: the method {recipe.run.method} has no key '{key}'. {suggestion}Its keys "
        f"are: {', '.join(known_keys)}."
    )
