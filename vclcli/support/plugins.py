"""Registries of parts by name, to which installed packages can add their own through entry points."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

from vclcli.support.errors import VclError, first_line

_Part = TypeVar("_Part")


class Registry(Mapping[str, _Part]):
    """Maps names to parts of one kind. A built-in part wins over a plugin of the same name.

    A plugin's package is imported only when its part is used. Since a recipe can name only a registered
    part, and never a module, loading a recipe runs no code that the user has not installed.

    Args:
        group: The group of entry points, such as `vclcli.losses`.
        built_in: The parts that ship with vcl.
        base: The class that a plugin must extend.
        wrap: Turns a plugin's class into a value of the registry. By default the class is the value.
    """

    def __init__(
        self,
        group: str,
        built_in: Mapping[str, _Part],
        base: type,
        wrap: Callable[[Any], _Part] = lambda plugin: plugin,
    ) -> None:
        self.built_in = built_in
        self._group = group
        self._base = base
        self._wrap = wrap

    def __getitem__(self, name: str) -> _Part:
        if name in self.built_in:
            return self.built_in[name]
        return self._load(find_plugins(self._group)[name])

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in find_plugins(self._group)

    def __iter__(self) -> Iterator[str]:
        return iter({**self.built_in, **find_plugins(self._group)})

    def __len__(self) -> int:
        return len({*self.built_in, *find_plugins(self._group)})

    def _load(self, entry_point: EntryPoint) -> _Part:
        subject = f"{entry_point.value}: the plugin '{entry_point.name}'"
        try:
            plugin = entry_point.load()
        except (ImportError, AttributeError, SyntaxError) as error:
            raise VclError(f"{subject} does not load ({first_line(error)}). Mend or reinstall it.") from error
        if not (isinstance(plugin, type) and issubclass(plugin, self._base)):
            raise VclError(f"{subject} must subclass vclcli.extend.{self._base.__name__}.")
        return self._wrap(plugin)


def find_plugins(group: str) -> dict[str, EntryPoint]:
    """Returns the entry points of a group by their names, in lower case."""
    return _scan_installed_packages(group, tuple(sys.path))


@lru_cache(maxsize=16)
def _scan_installed_packages(group: str, search_path: tuple[str, ...]) -> dict[str, EntryPoint]:
    """Reads the metadata of every package, which is too slow to repeat while `sys.path` stays the same."""
    return {entry_point.name.lower(): entry_point for entry_point in entry_points(group=group)}
