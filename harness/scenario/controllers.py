"""An entry under `controllers`, and the list of its kinds, which are in `harness.controllers`."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import GetJsonSchemaHandler, SerializeAsAny, WithJsonSchema, create_model
from pydantic.functional_validators import BeforeValidator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from harness.core.errors import suggest
from harness.core.registry import Registry
from harness.scenario.fields import KeyProblem, Section, Within
from harness.scenario.files import FileKey

if TYPE_CHECKING:
    from harness.controllers.base import Interface, LoadedController
    from harness.scenario.common import Scenario


class ControllerSpec(Section):
    """What a scenario says of one controller. A subclass has a field that is named as its kind."""

    kind: ClassVar[str]
    file_keys: ClassVar[tuple[FileKey, ...]] = ()
    any_task: ClassVar[bool] = True  # if not, it flies the tasks that list it in `extra_kinds`

    loop_hz: Annotated[float | None, Within(50, 8000)] = None
    """This controller's rate, in place of the scenario's. A policy's own must agree."""

    @property
    def loads(self) -> bool:
        """If not, it is trained first, or it is part of a rig."""
        return True

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        """Raise `KeyProblem` if it does not suit the scenario. `at` is this entry's path."""

    def sha256(self) -> str | None:
        """The hash of the network or the source that flies, if it is not the harness's own."""
        return None

    def tunable(self) -> dict[str, tuple[float, float]]:
        """The bounds that the user gave `harness tune`, by dotted path within this entry."""
        return {}

    def load(self, interface: Interface) -> LoadedController:
        """Read and check its files, without running a user's code. Raises `InputError`."""
        raise NotImplementedError


KINDS: Registry[type[ControllerSpec]] = Registry(
    "quad_harness.controllers",
    {
        "betaflight": "harness.controllers.betaflight.kind:BetaflightSpec",
        "policy": "harness.controllers.onnx:PolicySpec",
        "python": "harness.controllers.python:PythonSpec",
        "c": "harness.controllers.c:CSpec",
        "train": "harness.controllers.train:TrainSpec",
        "scripted": "harness.controllers.scripted:ScriptedSpec",
        "cascade": "harness.controllers.cascade:CascadeSpec",
        "firmware": "harness.controllers.firmware:FirmwareSpec",
    },
)


def kinds_among(keys: Collection[str]) -> list[str]:
    """The keys that name a kind. Other packages are searched only if none is the harness's."""
    return [key for key in keys if key in KINDS.own] or [key for key in keys if key in KINDS]


def _of_its_kind(data: object) -> object:
    if not isinstance(data, dict):
        return data
    # `null` unsets a key, and every controller in a record of an earlier release has `set: {}`.
    stated = {k: v for k, v in data.items() if v is not None and (k, v) != ("set", {})}
    kinds = kinds_among(stated)
    for key in stated:
        if len(kinds) == 1 and key in KINDS[kinds[0]].model_fields:
            continue
        owners = [kind for kind, spec in KINDS.items() if key in spec.model_fields]
        if not owners:
            raise KeyProblem((key,), f"unknown key; {suggest(str(key), every_key().model_fields)}")
        if len(kinds) == 1:
            raise KeyProblem((key,), f"only a `{'` or `'.join(owners)}` controller has this key")
    if len(kinds) != 1:
        raise ValueError(f"a controller has exactly one of: {', '.join(KINDS)}")
    return KINDS[kinds[0]].model_validate(stated)


@cache
def every_key() -> type[Section]:
    """The keys of all kinds as one section, for the reference and for editors."""
    fields = {key: field for spec in KINDS.values() for key, field in spec.model_fields.items()}
    for key in list(fields):  # those that several kinds have go last
        if sum(key in spec.model_fields for spec in KINDS.values()) > 1:
            fields[key] = fields.pop(key)
    optional = {
        key: (field.annotation | None, field.merge_field_infos(field, default=None))  # type: ignore[operator]
        if field.is_required()
        else (field.annotation, field)
        for key, field in fields.items()
    }
    doc = f"One of `{'`, `'.join(KINDS)}`."
    model: type[Section] = create_model("Controller", __base__=Section, __doc__=doc, **optional)  # type: ignore[call-overload]
    model.model_rebuild()
    return model


class _DescribedByEveryKey:
    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(every_key().__pydantic_core_schema__)


AnyKind = Annotated[
    SerializeAsAny[ControllerSpec], BeforeValidator(_of_its_kind), _DescribedByEveryKey()
]
# A controller inside another, whose keys are not described a second time.
InnerKind = Annotated[
    SerializeAsAny[ControllerSpec],
    BeforeValidator(_of_its_kind),
    WithJsonSchema({"type": "object"}),
]
