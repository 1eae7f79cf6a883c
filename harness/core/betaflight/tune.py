"""A tune in its own version's names and meanings, and the CLI text that sets it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from harness.core.betaflight.settings import (
    DYNAMIC_NOTCH_MIN_LOOP_HZ,
    Settings,
    Value,
    parse_setting,
)
from harness.core.betaflight.unmodelled import EMERGENCY, LAYOUT, is_inactive, unmodelled
from harness.core.betaflight.versions import SCOPES, Version

SIMULATION_ONLY = "FOR SIMULATION ONLY. Never paste this into an aircraft."
# The comments that mark a file as a few changes to a tune, which would read as a whole `diff`.
APPLY_REMARK, UNDO_REMARK = "undo.txt restores the settings below.", "Undoes apply.txt."


@dataclass(frozen=True)
class Tune:
    """One PID profile and one rate profile of an aircraft. `Tune()` is `defaults`."""

    version: Version = field(default_factory=lambda: Version((4, 5, 5), "SITL"))
    stated: Mapping[str, Value] = field(default_factory=dict)  # modelled settings that it sets
    others: Mapping[str, str] = field(default_factory=dict)  # watched settings that it sets
    selected: Mapping[str, int] = field(default_factory=dict)  # profile and rateprofile, if known
    simulation_only: bool = False  # it comes from a search without the limits that keep motors cool

    @cached_property
    def values(self) -> dict[str, Any]:
        """Every modelled setting, with the version's defaults for those not stated."""
        return {name: spec.default for name, spec in self.version.specs.items()} | dict(self.stated)

    @cached_property
    def settings(self) -> Settings:
        """What the model flies."""
        return self.version.to_model(self.values)

    @property
    def props_out(self) -> bool | None:
        """None if it does not say, like a log's header or a few lines written by hand."""
        stated = self.stated.get("yaw_motors_reversed")
        return None if stated is None else bool(stated == "ON")

    def changed(self, changes: Mapping[str, object]) -> "Tune":
        """A copy with `set NAME = VALUE` applied, in the names of the tune's own version."""
        lowered = {name.lower(): value for name, value in changes.items()}
        layout = {name: str(lowered.pop(name)).upper() for name in LAYOUT if name in lowered}
        checked = {n: parse_setting(self.version.specs, n, value) for n, value in lowered.items()}
        return replace(self, stated={**self.stated, **checked}, others={**self.others, **layout})

    def differences(self, other: "Tune") -> dict[str, Value]:
        return {name: value for name, value in self.values.items() if value != other.values[name]}

    def unmodelled(self) -> list[str]:
        return unmodelled(self.version, self.values, self.others)

    def facts(self, loop_hz: float = math.inf) -> dict[str, Any]:
        """For the record: what flew, and what of the tune did not."""
        left_out = self.unmodelled()
        in_flight = [line for line in left_out if line.split()[0] not in EMERGENCY]
        warnings = [f"The model does not reproduce: {'; '.join(in_flight)}."] if in_flight else []
        if self.settings["dyn_notch_count"] and loop_hz < DYNAMIC_NOTCH_MIN_LOOP_HZ:
            warnings.append(
                f"Its dynamic notch was off, as the firmware's is in a loop of {loop_hz:g} Hz; "
                f"`loop_hz: {DYNAMIC_NOTCH_MIN_LOOP_HZ}` or more turns it on."
            )
        return {
            "betaflight_version": str(self.version),
            "settings": self.differences(Tune(self.version)),
            "unmodelled": left_out,
            "warnings": warnings,
        }

    def text(self, comment: str = "") -> str:
        """The whole tune, as a `diff` that reads back to the same."""
        others = {n: value for n, value in self.others.items() if not is_inactive(n, value)}
        return self.commands(self.differences(Tune(self.version)) | others, comment)

    def commands(self, values: Mapping[str, Value], comment: str = "") -> str:
        """CLI text that sets `values` in this tune's profiles."""
        lines = [f"# Betaflight / {self.version.target} {self.version}"]
        remarks = [SIMULATION_ONLY] * self.simulation_only + comment.splitlines()
        # The CLI acts on control characters: a backspace could turn a comment into a command.
        lines += ["# " + "".join(filter(str.isprintable, line)) for line in remarks]
        for scope in SCOPES:
            group = [cli_command(n, v) for n, v in values.items() if self._scope(n) == scope]
            if scope in self.selected and (group or self.selected[scope]):
                group.insert(0, f"{scope} {self.selected[scope]}")
            lines += ["", *group] if group else []
        return "\n".join(lines) + "\n"

    def _scope(self, name: str) -> str:
        # The others may belong to any scope, so they come once both profiles are selected.
        return self.version.scope(name) if name in self.values else SCOPES[-1]


def cli_command(name: str, value: Value) -> str:
    """The line that gives a setting this value."""
    kind, _, rest = name.partition("_")
    if kind == "feature":
        return f"feature {'' if value == 'ON' else '-'}{rest.upper()}"
    if name == "mixer" or kind in ("rxrange", "aux"):
        return f"{name.replace('_', ' ')} {value}"
    return f"set {name} = {','.join(map(str, value)) if isinstance(value, tuple) else value}"
