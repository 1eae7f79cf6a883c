"""The keys that every rig file has. Each rig adds its own options in a subclass."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, model_validator

from firmware_bridge.ports.address import Address, parse_url
from harness.core.errors import InputError, suggest
from harness.scenario.common import FORMAT, Format, Gate
from harness.scenario.fields import KeyProblem, Section, Within


class RigGate(Gate):
    controller: str = ""
    """Default: every policy of the scenario."""


class RigConfig(Section):
    """A rig and its options, from a rig file and the command line."""

    # The `Rig` class, as `module:name`, for each kind of plant that this rig supplies. A rig that
    # leaves the physics to the task has one class, under None, and flies every task.
    classes: ClassVar[Mapping[str | None, str]]

    format: Format = FORMAT
    """The version of this file format."""
    description: str = ""
    """Free text."""
    rig: str
    """The rig's name."""
    gates: list[RigGate] = Field(default_factory=list)
    """Added to the scenario's."""

    @classmethod
    def class_for(cls, plant: str | None) -> str | None:
        return cls.classes.get(plant) or cls.classes.get(None)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        keys = data if isinstance(data, dict) else {}
        for key in keys:
            if key not in cls.model_fields:
                # Flying anyway could pass off a simulation as a test of a device.
                own = cls.model_fields.keys() - RigConfig.model_fields.keys()
                hint = suggest(str(key), sorted(own)) if own else "say which rig with --rig"
                raise KeyProblem((key,), f"the {keys.get('rig')} rig has no such option; {hint}")
        return super()._known_keys(data)  # type: ignore[operator]


class BuiltinConfig(RigConfig):
    classes: ClassVar = {None: "harness.rigs.builtin:BuiltinRig"}

    rig: str = "builtin"


class LinkedConfig(RigConfig):
    """A rig that talks to another program."""

    link: str | None = None
    """As `--link`, which overrides it."""

    def address(self, scheme: str) -> Address | None:
        """The link, which must be of this scheme."""
        address = parse_url(self.link) if self.link else None
        if address and address.scheme != scheme:
            raise InputError(f"--link {self.link}: the {self.rig} rig needs {scheme}:HOST:PORT")
        return address


class MavlinkConfig(LinkedConfig):
    """A rig that talks MAVLink."""

    baud: Annotated[int | None, Within(300, 20_000_000)] = None
    """As `--baud`, which overrides it."""
    key_file: Path | None = None
    """A file with the MAVLink signing passphrase, relative to the rig file."""
