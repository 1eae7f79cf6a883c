"""Named parts, such as tasks, that are imported on first use and that other packages can add."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import TypeVar

Part = TypeVar("Part")


class Registry(Mapping[str, Part]):
    """`own` maps a name to `module:attribute`. Entry points of `group` add further names."""

    def __init__(self, group: str, own: Mapping[str, str]) -> None:
        self.group, self.own = group, own

    @cached_property
    def _all(self) -> Mapping[str, str]:
        # Listing entry points reads every installed package, so it waits until it is needed.
        from importlib.metadata import entry_points

        added = {point.name: point.value for point in entry_points(group=self.group)}
        return {**self.own, **added, **self.own}

    def __getitem__(self, name: str) -> Part:
        part: Part = resolve_name(self.own.get(name) or self._all[name])
        return part

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self._all

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
