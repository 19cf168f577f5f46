"""The base class of every group of recipe keys, and the reporting of wrong values."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Protocol, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, ValidationError

from vclcli.support.errors import format_suggestion
from vclcli.support.plugins import Registry

_MAX_QUOTED_LENGTH = 80

Fraction = Annotated[float, Field(ge=0, le=1)]


class _Configurable(Protocol):
    Options: ClassVar[Any]
    options: Any


_Part = TypeVar("_Part", bound=_Configurable)


class Settings(BaseModel):
    """The base class of a group of recipe keys. It is a frozen pydantic model.

    Each field is a key. Unknown keys, NaN and infinity are refused. The defaults are part of the recipe
    format, because a stored recipe that leaves a key out relies on them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    # These are the values of the keys that the recipe's plugins add.
    _plugin_values: dict[str, Any] = PrivateAttr(default_factory=dict)

    def unused_keys(self) -> dict[str, str]:
        """Names the keys that have no effect, given the values of the others.

        Returns:
            The reason for each such key, such as `loss is byol`. By default there are none.
        """
        return {}

    def configure(self, part: _Part) -> _Part:
        """Gives a new loss, sampler or augmentation the values of the keys that it adds, and returns it."""
        if part.Options:
            own_keys = part.Options.model_fields.keys() & self._plugin_values.keys()
            part.options = part.Options(**{key: self._plugin_values[key] for key in own_keys})
        return part


class NotInstalledError(ValueError):
    """A key's value is not in a registry to which a package could add it."""


class ChoiceValidator:
    """Checks that a key's value is one of `choices`, in any letter case."""

    def __init__(self, choices: Collection[str]) -> None:
        self.choices = choices

    def __call__(self, name: str) -> str:
        if name.lower() not in self.choices:
            error = NotInstalledError if isinstance(self.choices, Registry) else ValueError
            advice = format_suggestion(name.lower(), self.choices) if self.choices else "None is installed."
            raise error(f"no such name. {advice}")
        return name.lower()


def one_of(choices: Collection[str]) -> AfterValidator:
    """Returns the annotation for a key whose value is a name from a registry."""
    return AfterValidator(ChoiceValidator(choices))


def describe_validation_error(error: ValidationError, given: Mapping[str, object]) -> tuple[str, str]:
    """Translates the first of pydantic's errors into a sentence for the user.

    Args:
        error: The error that a `Settings` class raised.
        given: The values as the user wrote them, so that the sentence can quote the wrong one.

    Returns:
        The key at fault, and a sentence that names the key, its value and the cause.
    """
    problem = error.errors()[0]
    key = str(problem["loc"][0]) if problem["loc"] else "a key"
    value = f"'{_shorten(str(given[key]))}'" if key in given else "not given"
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
    return key, f"{key} is {value}: {cause}."


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}..."
