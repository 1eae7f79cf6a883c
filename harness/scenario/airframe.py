"""The schema of an aircraft. What a file leaves out is filled in as `estimate.py` says."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping
from operator import attrgetter
from typing import Annotated, Any

from pydantic import Field, model_validator

from harness.core.constants import GRAVITY_MPS2, RAD_S_PER_RPM
from harness.scenario.common import FORMAT, Format
from harness.scenario.estimate import (
    NF1_PROP_M,
    NF1_THRUST_N_S2,
    Assumption,
    Datasheet,
    from_datasheet,
    scaled_from_nf1,
)
from harness.scenario.fields import (
    KeyProblem,
    Levels,
    Needs,
    Number,
    Numbers,
    PerMotor,
    Section,
    Several,
    Three,
    Uniform,
    Within,
    bounds,
)

DATASHEET_KEYS = ("wheelbase_mm", "prop_in", "kv", "cells", "max_thrust_g")
_WHOLE = (("inertia_kg_m2", "arm_mm"), ("prop_in", "kv", "cells", "max_thrust_g"))
_ESTIMATED: Any = None  # the default of a key that validation fills in
_FRAMES = {1: "helicopter", 2: "bicopter", 3: "tricopter", 6: "hexacopter", 8: "octocopter"}


class SpeedCurve(Section):
    """Settled rotor speed at command u: `idle_rpm + linear_rpm·u + square_rpm·u² + root_rpm·√u`."""

    idle_rpm: Annotated[Number, Within(0, 50_000)]
    linear_rpm: Annotated[Number, Within(-200_000, 200_000)]
    square_rpm: Annotated[Number, Within(-200_000, 200_000)]
    root_rpm: Annotated[Number, Within(0, 200_000)] = 0.0

    def least_top_rpm(self) -> float:
        """Its greatest speed, at the low end of every range."""
        idle, linear, square, root = (bounds(rpm)[0] for _, rpm in self)
        commands = [step / 20 for step in range(21)]
        return max(idle + linear * u + square * u**2 + root * math.sqrt(u) for u in commands)


class Rotor(Section):
    """A motor with its propeller; all four are alike. Keys without a default are estimated."""

    speed: SpeedCurve = _ESTIMATED
    thrust_n_s2: Annotated[Number, Within(1e-10, 1e-2)] = _ESTIMATED
    """Thrust per squared speed, in N/(rad/s)²."""
    torque_per_thrust_m: Annotated[Number, Within(0, 0.5)] = _ESTIMATED
    """Drag torque of the propeller per newton of thrust."""
    inertia_kg_m2: Annotated[Number, Within(0, 0.1)] = _ESTIMATED
    """About its shaft. Speeding it up turns the body the other way."""
    lag_ms: Annotated[Number, Within(2, 1000)] = _ESTIMATED
    """Time constant of its speed."""
    fall_lag_ratio: Annotated[Number, Within(0.2, 5)] = 1.0
    """Its lag in slowing down over that in speeding up. `lag_ms` is their harmonic mean."""
    delay_ms: Annotated[Number, Within(0, 50)] = 0.0
    """Dead time of the ESC, added to the scenario's `latency_ms`."""
    esc_lag_ms: Annotated[Number, Within(0, 50)] = 0.0
    """Time constant of the ESC. Unlike dead time, it is not rounded to whole ticks."""
    max_rise_rad_s2: Annotated[Number, Within(1, 1e9)] = _ESTIMATED
    """The fastest that it can speed up."""
    max_fall_rad_s2: Annotated[Number, Within(1, 1e9)] = _ESTIMATED
    """The fastest that it can slow down."""
    drag_n_s2_m: Annotated[Number, Within(0, 1)] = _ESTIMATED
    """Force against air in its plane, per rad/s of speed and m/s of air."""
    rolling_n_s2: Annotated[Number, Within(0, 1e-3)] = _ESTIMATED
    """Rolling moment, in the same terms."""
    thrust_gone_mps: Annotated[Number, Within(1, 1e9)] = _ESTIMATED
    """Thrust falls in proportion to airspeed, and is zero at this one."""

    def least_lift_g(self) -> float:
        """What four of them can hold up, at the weak end of every range."""
        thrust_n = (
            4 * bounds(self.thrust_n_s2)[0] * (self.speed.least_top_rpm() * RAD_S_PER_RPM) ** 2
        )
        return 1000 * thrust_n / GRAVITY_MPS2


class Turbulence(Section):
    """A random torque that stands for what the model lacks, such as propeller wash."""

    accel_dps2: Annotated[Levels, Within(0, 50_000)] = 0.0
    """RMS angular acceleration that it gives the bare airframe."""
    corner_hz: Annotated[Levels, Within(0.01, 200), Needs()] = 5.0
    """Its bandwidth."""
    follows_thrust_pct: Annotated[Number, Within(0, 100), Needs()] = 0.0
    """The part of it that is in proportion to thrust, and has the stated size at hover."""
    wash_pct: Annotated[Number, Within(0, 10_000), Needs()] = 0.0
    """Propeller wash: this much more of it on coming back to hover after a fall without thrust."""


class FrameNoise(Section):
    """Random shaking that the gyro picks up, in proportion to the rotors' speed."""

    broadband_dps: Annotated[Levels, Within(0, 500)] = 0.0
    """RMS at hover, spread evenly up to 500 Hz."""
    resonance_dps: Annotated[Levels, Within(0, 500)] = 0.0
    """RMS at hover of a resonance, whose width is a third of its frequency."""
    resonance_hz: Annotated[Number, Within(30, 450), Needs("resonance_dps")] = 200.0


class Airframe(Section):
    """A quadrotor in X layout. Axes are forward, left and up."""

    format: Format = FORMAT
    """The version of this file format."""
    name: str = "custom"
    mass_g: Annotated[Number, Within(5, 100_000)]
    """Without payload."""
    wheelbase_mm: Annotated[float | None, Within(20, 5000)] = None
    """Between opposite motors. This and the next four give an estimate of every key left out."""
    prop_in: Annotated[float | None, Within(0.8, 40)] = None
    """The propellers' diameter."""
    kv: Annotated[float | None, Within(20, 50_000)] = None
    """The motors' speed without load, in rpm per volt."""
    cells: Annotated[int | None, Within(1, 24)] = None
    """Of the battery, in series."""
    max_thrust_g: Annotated[float | None, Within(1, 100_000)] = None
    """Of one motor with its propeller."""
    rotors: int = 4
    """No other count can be flown."""
    inertia_kg_m2: Annotated[Three, Within(1e-7, 100)] = _ESTIMATED
    """Roll, pitch and yaw, about the centre of mass, or about the pivot if `pivoted`."""
    arm_mm: Annotated[Several, Numbers(2), Within(5, 2000)] = _ESTIMATED
    """How far each rotor is from the middle of the four: along the aircraft, and across it."""
    centre_of_mass_mm: Annotated[Three, Within(-500, 500)] = (0.0, 0.0, 0.0)
    """From the middle of the rotors."""
    pivoted: bool = False
    """Turn about the middle of the rotors, like GymFC's ball joint, not the centre of mass."""
    yaw_reversed: bool = False
    """Propellers spin the other way ("props out"). Controllers are wired to match."""
    rotor: Rotor = Field(default_factory=Rotor)
    imbalance_pct: Annotated[PerMotor, Within(-90, 200)] = 0.0
    """Extra thrust of each motor: rear right, front right, rear left, front left.

    One range is drawn for each motor.
    """
    turbulence: Turbulence = Field(default_factory=Turbulence)
    frame_noise: FrameNoise = Field(default_factory=FrameNoise)
    scale_known: bool = True
    """False for a twin fitted without mass and size, which then refuses a payload."""
    validated: bool | None = None
    """Whether a twin matched the held-out part of its flight; if not, nothing passes on it."""
    flight_mae_dps: float | None = None
    """For a twin: the mean error of the real flight, which the reports of runs on it quote."""
    twin_mae_dps: float | None = None
    """The twin's own error on that flight, measured in the same way."""
    fit_hash: str | None = None
    """For a twin: a hash of its other keys, by which a later change to them is noticed."""
    assumed: dict[str, str] = Field(default_factory=dict)
    """Filled in on loading: the keys that were estimated, each with its basis."""

    def hashed(self) -> str:
        """What `fit_hash` is while the twin is as it was fitted."""
        keys = self.model_dump_json(
            exclude={"name", "format", "fit_hash", "assumed"}, exclude_defaults=True
        )
        return f"sha256:{hashlib.sha256(keys.encode()).hexdigest()[:16]}"

    def assumptions(self) -> dict[str, str]:
        """`assumed`, by dotted path. Its own keys have no dots, so that they have paths too."""
        return {key.replace("rotor_", "rotor.", 1): basis for key, basis in self.assumed.items()}

    def outdated_by(self, paths: Collection[str]) -> set[str]:
        """A scenario's keys to fill in again, or to count as assumed no longer, if these change."""
        inner = [path.removeprefix("airframe.") for path in paths if path.startswith("airframe.")]
        return {f"airframe.{path}" for path in self._outdated_by(inner)}

    def _outdated_by(self, paths: Collection[str]) -> Iterator[str]:
        figures = DATASHEET_KEYS if self.prop_in is None else ("mass_g", *DATASHEET_KEYS)
        anew = any(key in paths for key in figures)
        for key, path in zip(self.assumed, self.assumptions(), strict=True):
            if anew:
                yield from (path, f"assumed.{key}")
            elif any(f"{changed}.".startswith(f"{path}.") for changed in paths):
                yield f"assumed.{key}"

    @model_validator(mode="after")
    def _complete(self) -> "Airframe":
        if self.rotors != 4:
            frame = _FRAMES.get(self.rotors, f"frame with {self.rotors} rotors")
            raise KeyProblem(("rotors",), f"only quadcopters are modelled, and no {frame}")
        has_datasheet = any(getattr(self, key) is not None for key in DATASHEET_KEYS)
        estimates = self._from_datasheet() if has_datasheet else self._from_nf1()
        missing = {path: each for path, each in estimates.items() if attrgetter(path)(self) is None}
        if not missing:
            self._check_is_a_body()
            return self
        keys = {key: getattr(self, key) for key in self.model_fields_set}
        rotor, assumed = dict(self.rotor), self.assumptions()
        for path, (value, basis) in missing.items():
            (rotor if path.startswith("rotor.") else keys)[path.removeprefix("rotor.")] = value
            assumed[path] = basis
        assumed = {path.replace(".", "_"): basis for path, basis in assumed.items()}
        return self.model_validate(keys | {"rotor": rotor, "assumed": assumed})

    def _from_datasheet(self) -> dict[str, Assumption]:
        figures = {key: getattr(self, key) for key in ("mass_g", *DATASHEET_KEYS)}
        if self.arm_mm and self.wheelbase_mm is None:
            figures["wheelbase_mm"] = 2 * math.hypot(*map(_middle, self.arm_mm))
        for key, figure in figures.items():
            if figure is None:
                raise KeyProblem((key,), f"an estimate needs all of {', '.join(figures)}")
        if isinstance(self.mass_g, Uniform):
            raise KeyProblem(
                ("mass_g",), "an estimate needs one mass; vary `faults.mass_error_pct`"
            )
        sheet, rotor = Datasheet(**figures), self.rotor
        if 25.4 * sheet.prop_in > sheet.wheelbase_mm:
            raise KeyProblem(
                ("prop_in",),
                f"propellers of {sheet.prop_in:g} inches do not fit a wheelbase of "
                f"{sheet.wheelbase_mm:g} mm",
            )
        # As if all its mass were twice as far out as the motors.
        most = sheet.mass_g / 1000 * (sheet.wheelbase_mm / 1000) ** 2
        if any(bounds(moment)[0] > most for moment in self.inertia_kg_m2 or ()):
            raise KeyProblem(
                ("inertia_kg_m2",),
                f"no aircraft of this mass and wheelbase has over {most:.3g} kg·m²; check the unit",
            )
        top_rpm = rotor.speed.least_top_rpm() if rotor.speed else 0
        thrust_n_s2 = _middle(rotor.thrust_n_s2) if rotor.thrust_n_s2 else None
        return from_datasheet(sheet, top_rpm if top_rpm > 0 else None, thrust_n_s2)

    def _from_nf1(self) -> dict[str, Assumption]:
        otherwise = f"{', '.join(DATASHEET_KEYS)} for an estimate"
        for key in ("inertia_kg_m2", "arm_mm"):
            if getattr(self, key) is None:
                raise KeyProblem((key,), f"this key is required, or else {otherwise}")
        fits_nf1 = 2 * math.hypot(*map(_middle, self.arm_mm)) >= 1000 * NF1_PROP_M
        if not self.rotor.thrust_n_s2 and not fits_nf1:
            raise KeyProblem(
                ("rotor",),
                "the default rotor has a 5-inch propeller, which does not fit these arms; give "
                f"`rotor.thrust_n_s2`, or {otherwise}",
            )
        return scaled_from_nf1(_middle(self.rotor.thrust_n_s2 or NF1_THRUST_N_S2))

    def _check_is_a_body(self) -> None:
        """No moment exceeds the other two together. Only what no estimate explains is refused."""
        moments = [bounds(moment) for moment in self.inertia_kg_m2]
        total = sum(high for _, high in moments)
        # A twin's moments are uncertain one by one, so a corner of its ranges may look like this.
        if self.validated is None and any(low > 2 * (total - high) for low, high in moments):
            raise KeyProblem(
                ("inertia_kg_m2",),
                "no body has one moment so far above the other two together; check the exponents",
            )


def is_whole_airframe(keys: Collection[str]) -> bool:
    """Whether these keys describe an aircraft, and not a change to another one."""
    return any(set(keys) >= {"mass_g", *more} for more in _WHOLE)


def _middle(number: float | Uniform) -> float:
    return sum(bounds(number)) / 2


def invalid_twin(scenario: Mapping[str, Any]) -> str:
    """Why nothing that flew this scenario, given as a record holds it, may pass; or nothing."""
    if scenario.get("airframe", {}).get("validated") is not False:
        return ""
    return (
        "The airframe is a twin that did not match its own flight (`validated: false`), so "
        "nothing passes on it; fit a longer or livelier log."
    )
