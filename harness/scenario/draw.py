"""Episodes: a scenario with every range drawn."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.core.arrays import Array, Floats, Ints
from harness.scenario.common import Scenario
from harness.scenario.fields import Uniform, children

_TRAINING_BIT = 1 << 31


def ranges(scenario: Scenario) -> dict[str, Uniform]:
    """Every range of a scenario, by dotted path."""
    return dict(_ranges(scenario, ""))


def _ranges(value: object, prefix: str) -> Iterator[tuple[str, Uniform]]:
    for name, child in children(value).items():
        if isinstance(child, Uniform):
            yield prefix + name, child
        else:
            yield from _ranges(child, f"{prefix}{name}.")


def lookup(scenario: Scenario, path: str) -> Any:
    """What the scenario holds at a dotted path. Raises `KeyError` if there is no such path."""
    value: object = scenario
    for part in path.split("."):
        value = children(value)[part]
    return value


@dataclass(frozen=True)
class Episodes:
    """A batch of episodes. Each depends only on the scenario and its own index."""

    scenario: Any  # the task's subclass of `Scenario`
    index: Ints
    key: NDArray[np.uint32]  # all of an episode's randomness comes from this
    drawn: dict[str, Floats]  # the values that differ between episodes, by dotted path
    training: bool = False

    def __len__(self) -> int:
        return len(self.index)

    def value(self, path: str, default: float = np.nan) -> Floats:
        """One number for each episode; `default` stands in for an optional key that is absent."""
        if path in self.drawn:
            return self.drawn[path]
        value = lookup(self.scenario, path)
        return np.full(len(self), default if value is None else value, np.float64)

    def vector(self, path: str, size: int = 3) -> Floats:
        """[N, size], from a list of numbers or from one that stands for all."""
        listed = isinstance(lookup(self.scenario, path), tuple) and path not in self.drawn
        parts = (f"{path}.{i}" for i in range(size))
        return np.stack([self.value(p if listed or p in self.drawn else path) for p in parts], 1)

    def subset(self, positions: ArrayLike | slice) -> "Episodes":
        rows: Any = positions
        drawn = {path: values[rows] for path, values in self.drawn.items()}
        return replace(self, index=self.index[rows], key=self.key[rows], drawn=drawn)


def draw(
    scenario: Scenario,
    indices: ArrayLike | None = None,
    *,
    training: bool = False,
    overrides: Mapping[str, ArrayLike] | None = None,
) -> Episodes:
    """The episodes with these indices, or those that `run` scores.

    Training episodes never share a key with scored ones, whatever the seeds. `overrides` gives
    values, unchecked, for any numbers that could be ranges.
    """
    if indices is None:
        indices = scenario.first_episode + np.arange(scenario.episodes)
    index = np.asarray(indices, np.int64)
    mixed = _mix(_mix(np.array([scenario.seed], np.uint64)) + index.astype(np.uint64))
    key = (mixed >> np.uint64(33)).astype(np.uint32) | np.uint32(_TRAINING_BIT * training)
    drawn = {path: span.at(uniform(key, path)) for path, span in ranges(scenario).items()}
    for path, values in (overrides or {}).items():
        drawn[path] = np.broadcast_to(np.asarray(values, np.float64), index.shape)
    return Episodes(scenario, index, key, drawn, training)


def uniform(key: Array, purpose: str) -> Floats:
    """One draw from 0 to 1 for each episode key, independent of those for other purposes."""
    mixed = _mix(key.astype(np.uint64) << np.uint64(32) | np.uint64(zlib.crc32(purpose.encode())))
    return np.asarray(((mixed >> np.uint64(11)) + 0.5) / 2.0**53)


def standard_normal(key: Array, purpose: str) -> Floats:
    """One normal draw for each episode key, by Box and Muller's method."""
    radius = np.sqrt(-2 * np.log(uniform(key, f"{purpose} radius")))
    return np.asarray(radius * np.cos(2 * np.pi * uniform(key, f"{purpose} angle")))


def _mix(x: Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ x >> np.uint64(31))
