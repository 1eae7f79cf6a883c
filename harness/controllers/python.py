"""The kind `python`: a user's class, which steps many aircraft at once on NumPy arrays."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from functools import partial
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
from harness.controllers.python_source import PythonKey, import_afresh, parsed, split_reference
from harness.controllers.user_code import CodeController, CodeSpec, LoadedCode, Signals
from harness.controllers.worker import CALLS, CodeFailure, running_users_code, users_exception
from harness.core.arrays import Floats, Floats32
from harness.core.errors import InputError, suggest
from harness.scenario.fields import KeyProblem, Number, Uniform, children, plain
from harness.scenario.files import Reference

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
        file, name = split_reference(spec.python)
        self.folder, self.params = Path(file).parent, spec.params
        # Simulating a sensor takes time, so the code is given those that it mentions.
        text = b"".join([*self.sources.files.values(), repr(spec.params).encode()])
        mentioned = (name for name in interface.optional_inputs if name.encode() in text)
        self.inputs = (*interface.inputs, *mentioned)
        defined = _names_in(parsed(self.sources.files[Path(file).name], Path(file)))
        if not {name, "*"} & defined:
            raise InputError(f"{file} has no class '{name}'; {suggest(name, defined)}")

    def open(self) -> Callable[[Episodes | None], Controller]:
        with running_users_code():
            users_class = cast(Callable[..., _Users], import_afresh(self.folder, self.sources))
        return partial(_PythonController, self, users_class)

    def arguments(self, episodes: Episodes | None, count: int) -> dict[str, object]:
        """A range is a column, with a row an aircraft. So is each item of a list that has one."""

        def column(value: object, path: str) -> Floats:
            if episodes is None:
                return np.full((count, 1), value.at(0.5) if isinstance(value, Uniform) else value)
            return np.repeat(episodes.value(path), count // len(episodes))[:, None]

        def argument(value: object, path: str) -> object:
            parts = {f"{path}.{key}": item for key, item in children(value).items()}
            if isinstance(value, dict):
                return {key: argument(item, f"{path}.{key}") for key, item in value.items()}
            if not isinstance(value, tuple):
                return column(value, path) if isinstance(value, Uniform) else value
            kinds = set(map(type, value))
            if Uniform in kinds and kinds <= {Uniform, int, float}:
                return np.hstack([column(item, at) for at, item in parts.items()])
            return [argument(item, at) for at, item in parts.items()]

        at = f"controllers.{self.name}.params"
        return {name: argument(value, f"{at}.{name}") for name, value in self.params.items()}


def _names_in(module: ast.Module) -> set[str]:
    """Those that a module may bind to a class."""
    names = set()
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name for alias in node.names}
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        else:
            stores = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", 0), ast.Store))
            names |= set() if isinstance(node, ast.ClassDef) else set(map(ast.unparse, stores))
    return names


class _Users(Protocol):
    def step(self, observed: Signals, /) -> object: ...


class _PythonController(CodeController):
    def __init__(
        self, code: LoadedPython, users_class: Callable[..., _Users], episodes: Episodes | None
    ) -> None:
        super().__init__(code)
        self._code, self._class, self._episodes = code, users_class, episodes

    def begin(self, count: int) -> None:
        self._shape = count, self._code.interface.output_width
        self._signals: set[object] | None = None
        arguments = self._code.arguments(self._episodes, count)
        with running_users_code():
            self._step = self._class(count, self.loop_hz, **arguments).step

    def advance(self, observed: Signals) -> Floats32:
        progress = worker.progress
        progress[CALLS] += 1  # as `running_users_code` does, but in a tenth of its time
        try:
            result = self._step(observed)
        except BaseException as error:
            raise users_exception(error) from None
        finally:
            progress[CALLS] += 1
        if type(result) is not np.ndarray or self._signals:
            result = self._without_extras(result)
        commands = _numbers_in(result, self._output)
        if commands.shape != self._shape:
            raise self._misshapen(self._output, commands, f"{list(self._shape)}")
        return commands

    def _without_extras(self, result: object) -> object:
        signals = dict(result) if isinstance(result, Mapping) else {self._output: result}
        if self._output not in signals:
            raise CodeFailure(f"returned no '{self._output}' among {list(signals)}")
        self._signals = self._signals or set(signals)
        if self._signals != set(signals):
            raise CodeFailure("returned other signals than in its first step")
        commands, count = signals.pop(self._output), self._shape[0]
        for name, value in signals.items():
            array = _numbers_in(value, name)
            if array.shape[:1] != (count,) or array.ndim > 2:
                raise self._misshapen(name, array, f"[{count}] or [{count}, width]")
            self.extras[str(name)] = array.reshape(count, -1)
        return commands

    def _misshapen(self, name: str, found: Floats32, wanted: str) -> CodeFailure:
        return CodeFailure(
            f"returned {name} of shape {list(found.shape)}, where {self._shape[0]} aircraft need "
            f"{wanted},"
        )


def _numbers_in(value: object, name: str) -> Floats32:
    """A copy, which the user's code cannot change later."""
    try:
        if value is not None and not np.iscomplexobj(value):  # type: ignore[arg-type]
            return np.array(value, np.float32, order="C")
    except (TypeError, ValueError, RuntimeError):
        pass
    raise CodeFailure(f"returned {repr(value)[:60]} as {name}, which is not an array of numbers,")
