"""A recipe's keys, checked and typed."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import Field, ValidationError

from vclcli.core.backbones import BACKBONES
from vclcli.core.views import VIEWS
from vclcli.data.augment.draw import AugmentSettings
from vclcli.methods import METHODS
from vclcli.support.errors import UsageError
from vclcli.support.settings import Settings, Share, one_of
from vclcli.training.optimizers import OPTIMIZERS
from vclcli.training.recipe_file import RECIPE_FORMAT, normal_key

_Section = TypeVar("_Section", bound=Settings)
_NO_VALUE = ("", "~", "null", "none")

LENGTH_KEYS = ("steps", "minutes")
MACHINE_KEYS = ("device", "precision", "workers", "memory_gb", "save_seconds")


class RunSettings(Settings):
    """The keys that every method has. docs/recipes.md explains them."""

    method: Annotated[str, one_of(METHODS)] = "instance"
    backbone: Annotated[str, one_of(BACKBONES)] = "small"
    view: Annotated[str, one_of(VIEWS)] = "rgb"

    frames: int = Field(8, ge=1, le=256)
    fps: float = Field(12.5, ge=0.01, le=1000)
    size: int = Field(48, ge=16, le=1024)
    read_size: int | None = Field(None, ge=16, le=1080)
    test_clips: int = Field(10, ge=1, le=100)

    optimizer: Annotated[str, one_of(OPTIMIZERS)] = "adamw"
    learning_rate: float = Field(0.002, ge=0, le=1e6)
    weight_decay: float = Field(0.05, ge=0, le=1e6)
    warmup: Share = 0.05
    batch_size: int = Field(64, ge=2, le=65_536)
    steps: int | None = Field(None, ge=1, le=10**9)
    minutes: float | None = Field(None, gt=0, le=10**7)
    seed: int = Field(0, ge=0, lt=2**63)

    device: str = "auto"
    precision: Annotated[str, one_of(("auto", "bf16", "fp32"))] = "auto"
    workers: int | None = Field(None, ge=0, le=256)
    memory_gb: float = Field(2.0, ge=0)
    save_seconds: float = Field(15.0, ge=0)

    @property
    def clip_frames(self) -> int:
        """The RGB frames that a clip needs, so that the backbone is shown `frames`."""
        return self.frames + VIEWS[self.view].extra_frames

    @property
    def short_side(self) -> int:
        return self.read_size or self.size * 5 // 4


@dataclass(frozen=True)
class Recipe:
    name: str
    run: RunSettings
    augmentation: AugmentSettings
    options: Settings  # the method's own

    def flat(self) -> dict[str, Any]:
        return self.run.model_dump() | self.augmentation.model_dump() | self.options.model_dump()

    def as_yaml(self) -> str:
        return yaml.safe_dump({"format": RECIPE_FORMAT} | self.flat(), sort_keys=False)


def resolve(name: str, values: Mapping[str, Any], origin: object, overrides: Mapping[str, Any]) -> Recipe:
    """Check `values`, read from `origin`, with `overrides` on top."""
    overrides = {normal_key(key): value for key, value in overrides.items()}
    # A length given on the command line replaces the recipe's, in whichever unit that was.
    replaced = LENGTH_KEYS if overrides.keys() & set(LENGTH_KEYS) else ()
    merged = {key: value for key, value in values.items() if key not in replaced} | overrides

    def where(key: str) -> object:
        return "The command line" if key in overrides else origin

    def section(model: type[_Section]) -> _Section:
        given = {key: merged[key] for key in model.model_fields if key in merged}
        try:
            return model(**{k: None if str(v).strip().lower() in _NO_VALUE else v for k, v in given.items()})
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            raise UsageError(f"{where(key)}: {key} is '{given[key]}': {cause.rstrip('.')}.") from None

    run = section(RunSettings)
    recipe = Recipe(name, run, section(AugmentSettings), section(METHODS[run.method].Options))
    for key in sorted(merged.keys() - recipe.flat().keys()):
        close = get_close_matches(key, recipe.flat(), n=1, cutoff=0.5)
        fix = f"Did you mean '{close[0]}'? " if close else ""
        raise UsageError(
            f"{where(key)}: there is no key '{key}'. {fix}The keys are: {', '.join(recipe.flat())}."
        )
    if run.steps is None and run.minutes is None:
        raise UsageError(f"{origin}: it does not say how long to train. Give --steps or --minutes.")
    return recipe
