"""The kind `python`: a user's class, which steps many aircraft at once on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, cast

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from harness.controllers import worker
from harness.controllers.base import DEFAULT_LOOP_HZ, Controller, Interface
from harness.controllers.user_code import CodeController, CodeSpec, LoadedCode, Signals
from harness.controllers.worker import CALLS, CodeFailure, running_users_code, users_exception
from harness.core.arrays import Floats, Floats32
from harness.core.errors import suggest
from harness.scenario.fields import KeyProblem, Number, Uniform, children, plain
from harness.scenario.files import Reference
from harness.scenario.python_source import (
    PythonKey,
    check_defines,
    import_afresh,
    split_reference,
)

if TYPE_CHECKING:
    from harness.scenario.draw import Episodes


_NUMBER: TypeAdapter[float | Uniform] = TypeAdapter(Number)


def _parameter(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple(map(_parameter, value))
    if isinstance(value, dict) and "uniform" not in value:
        return {key: _parameter(item) for key, item in value.items()}
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    return value if isinstance(value, int | None) else _NUMBER.validate_python(value)


def _written(value: object) -> object:
    if isinstance(value, dict):
        return {key: _written(item) for key, item in value.items()}
    return list(map(_written, value)) if isinstance(value, tuple) else plain(value)


Parameter = Annotated[
    object, PlainValidator(_parameter), PlainSerializer(_written), WithJsonSchema({})
]


class PythonSpec(CodeSpec):
    kind = "python"
    file_keys = (PythonKey("python"),)

    python: Reference
    """Your own class, as `file.py:Class`."""
    params: dict[str, Parameter] = Field(default_factory=dict)
    """Python: keyword arguments for the class. A number may be a range."""
    bounds: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """Python: `[low, high]` for each of the `params` that `harness tune` should search."""
    yaw_reversed: bool = False
    """Python: whether the code is written for reversed propellers (props out)."""

    @model_validator(mode="after")
    def _params_fit(self) -> PythonSpec:
        for name in {"count", "loop_hz"} & set(self.params):
            raise KeyProblem(("params", name), "the harness passes this itself")
        numbers = _numbers(self.params)
        for path, (low, high) in self.bounds.items():
            if not any(_is_under(number, path) for number in numbers):
                hint = suggest(path, numbers)
                raise KeyProblem(("bounds", path), f"`params` has no such number; {hint}")
            if low >= high:
                raise KeyProblem(("bounds", path), "expected [low, high], with low below high")
        return self

    def tunable(self) -> dict[str, tuple[float, float]]:
        return {
            f"params.{number}": ends
            for path, ends in sorted(self.bounds.items())  # one item's bounds follow its list's
            for number in _numbers(self.params)
            if _is_under(number, path)
        }

    def load(self, interface: Interface) -> LoadedPython:
        loop_hz = interface.rate_of(self.python, None, self.loop_hz) or DEFAULT_LOOP_HZ
        return LoadedPython(interface, loop_hz, self)


def _numbers(value: object, prefix: str = "") -> list[str]:
    """The dotted paths of the numbers and ranges in some parameters."""
    if isinstance(value, int | float | Uniform) and not isinstance(value, bool):
        return [prefix[:-1]]
    return [n for key, item in children(value).items() for n in _numbers(item, f"{prefix}{key}.")]


def _is_under(path: str, parent: str) -> bool:
    return f"{path}.".startswith(f"{parent}.")


class LoadedPython(LoadedCode):
    advice = (
        "Look for a sum or a test over all rows, for state on the class or in a global, and for "
        "random numbers."
    )

    def __init__(self, interface: Interface, loop_hz: float, spec: PythonSpec) -> None:
        super().__init__(interface, loop_hz, spec, spec.sources(), spec.yaw_reversed)
        file, _ = split_reference(spec.python)
        self.folder, self.params = Path(file).parent, spec.params
        # Simulating a sensor takes time, so the code is given those that it mentions.
        text = b"".join([*self.sources.files.values(), repr(spec.params).encode()])
        mentioned = (name for name in interface.optional_inputs if name.encode() in text)
        self.inputs = (*interface.inputs, *mentioned)
        check_defines(spec.python, self.sources, "class")

    def open(self) -> Callable[[Episodes | None], Controller]:
        with running_users_code():
            users_class = cast(Callable[..., _Users], import_afresh(self.folder, self.sources))
        return partial(_PythonController, self, users_class)

    def drawn(self, episodes: Episodes | None, count: int) -> dict[str, Floats]:
        """The numbers of `params` that differ between episodes, by path, for each aircraft."""
        if episodes is None:
            return {}
        at = f"controllers.{self.name}.params."
        return {
            path.removeprefix(at): np.repeat(values, count // len(episodes))
            for path, values in episodes.drawn.items()
            if path.startswith(at)
        }

    def arguments(self, drawn: Mapping[str, float | Floats]) -> dict[str, object]:
        """`params` with these values. A list of numbers with a column in it becomes a matrix."""

        def argument(value: object, path: str) -> object:
            items = {key: argument(item, f"{path}.{key}") for key, item in children(value).items()}
            if isinstance(value, dict):
                return items
            if not isinstance(value, tuple):
                return drawn.get(path, value.at(0.5) if isinstance(value, Uniform) else value)
            if any(isinstance(drawn.get(f"{path}.{key}"), np.ndarray) for key in items):
                return np.hstack(np.broadcast_arrays(*map(np.asarray, items.values())))
            return list(items.values())

        return {name: argument(value, name) for name, value in self.params.items()}


class _Users(Protocol):
    def step(self, observed: Signals, /) -> object: ...


class _PythonController(CodeController):
    def __init__(
        self, code: LoadedPython, users_class: Callable[..., _Users], episodes: Episodes | None
    ) -> None:
        super().__init__(code)
        self._code, self._class, self._episodes = code, users_class, episodes

    def begin(self, count: int) -> None:
        """Aircraft with other `params` get another instance, unless the class takes columns."""
        drawn = self._code.drawn(self._episodes, count)
        groups: list[tuple[int, Mapping[str, float | Floats]]] = []
        if not drawn or getattr(self._class, "vectorized", False):
            groups.append((count, {path: values[:, None] for path, values in drawn.items()}))
        else:
            for values, alike in groupby(np.column_stack(list(drawn.values())).tolist()):
                # A whole number is an `int`, as it is when it is written in the scenario.
                numbers = (int(value) if value.is_integer() else value for value in values)
                groups.append((len(list(alike)), dict(zip(drawn, numbers, strict=True))))
        self._instances: list[tuple[slice, Callable[[Signals], object]]] = []
        self._signals: list[str] = []
        first = 0
        for size, values in groups:
            arguments = self._code.arguments(values)
            with running_users_code():
                step = self._class(size, self.loop_hz, **arguments).step
            self._instances.append((slice(first, first + size), step))
            first += size

    def advance(self, observed: Signals) -> Floats32:
        if len(self._instances) == 1:
            self.extras = self._outputs(*self._instances[0], observed)
        else:
            parts = [
                self._outputs(rows, step, {name: observed[name][rows] for name in observed})
                for rows, step in self._instances
            ]
            self.extras = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
        return self.extras.pop(self._output)

    def _outputs(
        self, rows: slice, step: Callable[[Signals], object], observed: Signals
    ) -> Signals:
        """What one instance returns, checked and copied."""
        progress, count = worker.progress, rows.stop - rows.start
        progress[CALLS] += 1  # as `running_users_code` does, but in a tenth of its time
        try:
            result = step(observed)
        except BaseException as error:
            raise users_exception(error) from None
        finally:
            progress[CALLS] += 1
        returned = result if isinstance(result, dict) else {self._output: result}
        if list(returned) != self._signals:
            self._check_names(list(returned))
        outputs = {name: _numbers_in(value, name) for name, value in returned.items()}
        for name, array in outputs.items():
            if name == self._output:
                if array.shape != (wanted := (count, self._code.interface.output_width)):
                    raise _misshapen(name, array, count, f"{list(wanted)}")
            elif array.shape[:1] != (count,) or array.ndim > 2:
                raise _misshapen(name, array, count, f"[{count}] or [{count}, width]")
            elif array.ndim == 1:
                outputs[name] = array[:, None]
        return outputs

    def _check_names(self, names: list[str]) -> None:
        if self._output not in names:
            raise CodeFailure(f"returned no '{self._output}' among {names}")
        if self._signals and set(names) != set(self._signals):
            raise CodeFailure(f"returned {names}, where its first step gave {self._signals},")
        self._signals = names


def _misshapen(name: str, found: Floats32, count: int, wanted: str) -> CodeFailure:
    shape = list(found.shape)
    return CodeFailure(f"returned {name} of shape {shape}, where {count} aircraft need {wanted},")


def _numbers_in(value: object, name: str) -> Floats32:
    """A copy, which the user's code cannot change later."""
    try:
        if (array := np.asarray(value)).dtype.kind in "fiub":
            return array.astype(np.float32, order="C")
    except (TypeError, ValueError, RuntimeError):
        pass
    raise CodeFailure(f"returned {repr(value)[:60]} as {name}, which is not an array of numbers,")
