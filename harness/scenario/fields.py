"""The building blocks of every schema: strict sections, and numbers that may be ranges."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from harness.core.errors import suggest

if TYPE_CHECKING:
    from harness.core.arrays import Floats

Location: TypeAlias = tuple[str | int, ...]
Quantile = TypeVar("Quantile", float, "Floats")
DECIMAL_COMMA = "write decimals with a point, not a comma"


class KeyProblem(ValueError):
    """Raised by a validator to blame a key inside the section that it checks."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


class Section(BaseModel):
    """A mapping in a user's file. Unknown keys are errors, and choices ignore letter case."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        checked = dict(data)
        for key, value in data.items():
            if key not in fields:
                hint = DECIMAL_COMMA if str(key).isdigit() else suggest(str(key), fields)
                raise KeyProblem((key,), f"unknown key; {hint}")
            spellings = {choice.lower(): choice for choice in choices(fields[key].annotation)}
            if spellings and isinstance(value, str):
                checked[key] = spellings.get(value.lower(), value)
        return checked


def choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for part in get_args(annotation) for choice in choices(part)]


@dataclass(frozen=True)
class Uniform:
    """`{uniform: [low, high]}`, drawn once an episode. A `skew` above 1 favours the low end."""

    low: float
    high: float
    skew: float = 1.0
    shared: bool = False  # one draw for all the items of a list, where each would have its own

    def at(self, quantile: Quantile) -> Quantile:
        """The value below which this share of the draws fall."""
        value: Quantile = self.low + (self.high - self.low) * quantile**self.skew
        return value


def bounds(number: float | Uniform) -> tuple[float, float]:
    """The least and greatest value that a number can take."""
    return (number.low, number.high) if isinstance(number, Uniform) else (number, number)


def plain(value: Any) -> Any:
    """A model, or any part of one, as the data that a file would hold."""
    if isinstance(value, Uniform):
        skew = {} if value.skew == 1 else {"skew": value.skew}
        shared = {"shared": True} if value.shared else {}
        return {"uniform": [value.low, value.high], **skew, **shared}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return value


def defaults_of(model: type[BaseModel]) -> dict[str, object]:
    """The default of each key that has one, through all sections, as a file would hold it."""
    defaults: dict[str, object] = {}
    for key, field in model.model_fields.items():
        section = field.annotation
        if isinstance(section, type(BaseModel)) and issubclass(section, BaseModel):
            defaults[key] = defaults_of(section)
        elif not field.is_required():
            defaults[key] = plain(field.get_default(call_default_factory=True))
    return {key: value for key, value in defaults.items() if value is not None}


def _finite(value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+,\d+", value):
        raise ValueError(f"'{value}' is not a number; {DECIMAL_COMMA}")
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        shown = "nothing" if value is None else repr(value)[:60]
        raise ValueError(f"expected a number or {{uniform: [low, high]}}, but found {shown}")
    return number


def _number(value: object) -> float | Uniform:
    if isinstance(value, Uniform):
        return value
    if not isinstance(value, dict):
        return _finite(value)
    for key in value:
        if key not in ("uniform", "skew"):
            raise KeyProblem((key,), f"unknown key; {suggest(str(key), ['uniform', 'skew'])}")
    ends = value.get("uniform")
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(f"a range is {{uniform: [low, high]}}; {DECIMAL_COMMA}")
    low, high = _finite(ends[0]), _finite(ends[1])
    if low > high:
        raise ValueError(f"the range's low end, {low:g}, is above its high end, {high:g}")
    skew = _finite(value.get("skew", 1))
    if not 1 <= skew <= 100:
        raise KeyProblem(("skew",), "must be from 1 to 100")
    return Uniform(low, high, skew)


def _number_schema(**more_of_a_range: object) -> JsonSchemaValue:
    ends = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    skew = {"type": "number", "minimum": 1, "maximum": 100}
    span = {
        "type": "object",
        "properties": {"uniform": ends, "skew": skew, **more_of_a_range},
        "required": ["uniform"],
        "additionalProperties": False,
    }
    return {"anyOf": [{"type": "number"}, span]}


_NUMBER_SCHEMA = _number_schema()


@dataclass(frozen=True)
class Numbers:
    """Annotation for a list of `count` numbers or ranges; with `or_one`, one may stand for all.

    One range is drawn for each item, unless it says `shared: true` or the key is a `level`: the
    RMS of something that is itself random, and independent, on each axis.
    """

    count: int
    or_one: bool = False
    level: bool = False
    or_fewer: bool = False  # the list may be shorter, but not empty

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            self._parse, serialization=core_schema.plain_serializer_function_ser_schema(plain)
        )

    def __get_pydantic_json_schema__(self, schema: object, handler: object) -> JsonSchemaValue:
        fewest = 1 if self.or_fewer else self.count
        items = {"items": _NUMBER_SCHEMA, "minItems": fewest, "maxItems": self.count}
        array = {"type": "array", **items}
        one = _NUMBER_SCHEMA if self.level else _number_schema(shared={"type": "boolean"})
        return {"anyOf": [*one["anyOf"], array]} if self.or_one else array

    def _parse(self, value: object) -> "float | Uniform | Several":
        if not isinstance(value, list | tuple):
            if self.or_one:
                return _number(value) if self.level else self._for_each(value)
            raise ValueError(f"expected a list of {self.count} numbers")
        if len(value) != self.count and not (self.or_fewer and 0 < len(value) < self.count):
            hint = f"; {DECIMAL_COMMA}" if len(value) > self.count else ""
            count = f"1 to {self.count}" if self.or_fewer else self.count
            raise ValueError(f"expected {count} numbers, but found {len(value)}{hint}")
        return tuple(_number(item) for item in value)

    def _for_each(self, value: object) -> "float | Uniform | Several":
        if not isinstance(value, dict):
            return _number(value)
        span = _number({key: item for key, item in value.items() if key != "shared"})
        assert isinstance(span, Uniform)
        shared = str(value.get("shared", False)).lower()
        if shared not in ("true", "false"):
            raise KeyProblem(("shared",), "expected true or false")
        return replace(span, shared=True) if shared == "true" else (span,) * self.count


Number: TypeAlias = Annotated[
    float | Uniform, PlainValidator(_number), PlainSerializer(plain), WithJsonSchema(_NUMBER_SCHEMA)
]
Several: TypeAlias = tuple[float | Uniform, ...]
Three: TypeAlias = Annotated[Several, Numbers(3)]
PerAxis: TypeAlias = Annotated[float | Uniform | Several, Numbers(3, or_one=True)]
Levels: TypeAlias = Annotated[float | Uniform | Several, Numbers(3, or_one=True, level=True)]
PerMotor: TypeAlias = Annotated[float | Uniform | Several, Numbers(4, or_one=True)]


@dataclass(frozen=True)
class Within:
    """Annotation for the possible values of a number, of a range's ends, or of a list of them."""

    low: float
    high: float

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __str__(self) -> str:
        return f"{self.low:,.10g} to {self.high:,.10g}"

    def _check(self, value: float | Uniform | Several | None) -> float | Uniform | Several | None:
        for number in value if isinstance(value, tuple) else [value]:
            for end in () if number is None else bounds(number):
                if not self.low <= end <= self.high:
                    raise ValueError(f"{end:,.10g} is outside {self}")
        return value


class Needs:
    """Annotation for a key that has no effect while all of these keys beside it are `off`.

    With none named, they are the section's sizes: its keys that need no other.
    """

    def __init__(self, *keys: str, off: float = 0) -> None:
        self.keys, self.off = keys, off


@dataclass(frozen=True)
class AsWritten:
    """Annotation for a check of what a user writes, which stored scenarios need not meet."""

    problem: Callable[[Any], str | None]


def children(value: object) -> Mapping[str, object]:
    """The parts of a section, mapping or list, under the names that dotted paths use."""
    if isinstance(value, BaseModel):
        return vars(value)
    if isinstance(value, list | tuple):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}
