"""The base of every group of recipe keys."""

from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from vclcli.support.errors import suggest

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Defaults are part of the recipe format: a stored recipe that leaves a key out relies on them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def unused_keys(self) -> dict[str, str]:
        """The keys that do nothing beside the other values, each with the reason, such as `loss is byol`."""
        return {}


def one_of(known: Collection[str]) -> AfterValidator:
    """Accept a name from a registry, in any letter case."""

    def check(name: str) -> str:
        if name.lower() not in known:
            raise ValueError(f"no such name. {suggest(name.lower(), known)}")
        return name.lower()

    return AfterValidator(check)
