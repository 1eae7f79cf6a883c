"""What an airframe leaves out, estimated from its datasheet or scaled from NF1's rotor.

docs/aircraft.md lists the identified aircraft from which the constants come.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from harness.core.constants import AIR_KG_M3, GRAVITY_MPS2, RAD_S_PER_RPM
from harness.scenario.fields import KeyProblem, Several, Uniform

Value: TypeAlias = float | Uniform | Several | dict[str, float]

NF1_PROP_M = 0.13
NF1_SPEED = {"idle_rpm": 86.67, "linear_rpm": 39125.59, "square_rpm": -14229.32}
NF1_THRUST_N_S2 = 9.375e-7
# Each of the other keys of GymFC's NF1, and the power of a propeller's size with which it grows.
# Propellers of all sizes have about the same tip speed, and larger ones are relatively lighter.
NF1_ROTOR = {
    "thrust_n_s2": (NF1_THRUST_N_S2, 4),
    "torque_per_thrust_m": (0.0086, 1),
    "inertia_kg_m2": (4.2424e-6, 4),
    "lag_ms": (42.424, 0.5),
    "max_rise_rad_s2": (11_785.8, -1.5),
    "max_fall_rad_s2": (23_571.6, -1.5),
    "drag_n_s2_m": (8e-5, 3),
    "rolling_n_s2": (1e-6, 4),
    "thrust_gone_mps": (25.0, 0),
}

_CELL_V, _LOADED_SHARE = 3.7, 0.78  # a loaded motor reaches this share of KV × voltage
# Thrust / (air density × revolutions a second² × diameter⁴): a two-bladed propeller of low pitch
# has the least, and no static propeller has the most.
_LEAST_THRUST_COEFFICIENT, _MOST_THRUST_COEFFICIENT = 0.09, 0.5
_BEND = 0.25  # speed at command u is (1 + bend)·u − bend·u² of the top speed
_TILT_INERTIA, _YAW_INERTIA = (0.14, 0.30), (0.28, 0.45)  # of mass × (half the wheelbase)²
_TORQUE_PER_DIAMETER = (0.06, 0.17)
_ROTOR_INERTIA = (0.6, 1.3)  # of NF1's, scaled
_FIVE_INCH_LAG_MS, _ONE_CELL_LAG_MS = (11.0, 45.0), (50.0, 150.0)
_DRAG_PER_S = (0.1, 0.5)  # deceleration per speed, at hover
_MOST_THRUST_TO_WEIGHT = 25  # the lightest racers have about 15
_UNLIMITED = 1e9


class Assumption(NamedTuple):
    value: Value
    basis: str


@dataclass(frozen=True)
class Datasheet:
    mass_g: float
    wheelbase_mm: float
    prop_in: float
    kv: float
    cells: int
    max_thrust_g: float


def scaled_from_nf1(thrust_n_s2: float) -> dict[str, Assumption]:
    """The keys of a rotor like NF1's, at the size that gives this thrust, by dotted path."""
    size = (thrust_n_s2 / NF1_THRUST_N_S2) ** 0.25
    basis = "NF1's" if size == 1 else f"NF1's, scaled to {size:.2f} times its size"
    values: dict[str, Value] = {"speed": {term: rpm / size for term, rpm in NF1_SPEED.items()}}
    values |= {key: value * size**power for key, (value, power) in NF1_ROTOR.items()}
    return {f"rotor.{key}": Assumption(value, basis) for key, value in values.items()}


def from_datasheet(
    sheet: Datasheet, top_rpm: float | None, thrust_n_s2: float | None
) -> dict[str, Assumption]:
    """An airframe's keys by dotted path. A top speed or thrust factor that is known is kept to."""
    mass_kg, prop_m = sheet.mass_g / 1000, sheet.prop_in * 0.0254
    thrust_n = sheet.max_thrust_g / 1000 * GRAVITY_MPS2
    speed_basis = "from `max_thrust_g`"
    if top_rpm is None and thrust_n_s2 is not None:
        top_rpm = math.sqrt(thrust_n / thrust_n_s2) / RAD_S_PER_RPM
    elif top_rpm is None:
        top_rpm, speed_basis = _top_rpm(sheet, thrust_n, prop_m), "from `kv` and `cells`"
    if (ratio := 4 * sheet.max_thrust_g / sheet.mass_g) > _MOST_THRUST_TO_WEIGHT:
        raise KeyProblem(
            ("mass_g",),
            f"no quadcopter lifts {ratio:.0f} times its weight; give the mass with the battery, "
            "and `max_thrust_g` of one motor, both in grams",
        )
    top = top_rpm * RAD_S_PER_RPM
    thrust_n_s2 = thrust_n_s2 or thrust_n / top**2
    hover = math.sqrt(mass_kg * GRAVITY_MPS2 / 4 / thrust_n_s2)
    moment = mass_kg * (sheet.wheelbase_mm / 2000) ** 2
    size = prop_m / NF1_PROP_M

    def like_nf1(key: str) -> float:
        value, power = NF1_ROTOR[key]
        return float(value * size**power)

    speed = {"idle_rpm": 0, "linear_rpm": (1 + _BEND) * top_rpm, "square_rpm": -_BEND * top_rpm}
    inertia = tuple(_span(ends, moment) for ends in (_TILT_INERTIA, _TILT_INERTIA, _YAW_INERTIA))
    lag_ms = _span(_FIVE_INCH_LAG_MS, max(sheet.prop_in / 5, 5 / sheet.prop_in) ** 0.5)
    others = "the spread of identified quadcopters"
    return {
        "arm_mm": Assumption((_rounded(sheet.wheelbase_mm / 8**0.5),) * 2, "a square X"),
        "inertia_kg_m2": Assumption(inertia, others),
        "rotor.speed": Assumption({k: _rounded(rpm) for k, rpm in speed.items()}, speed_basis),
        "rotor.thrust_n_s2": Assumption(_rounded(thrust_n_s2), "from `max_thrust_g`"),
        "rotor.torque_per_thrust_m": Assumption(_span(_TORQUE_PER_DIAMETER, prop_m), others),
        "rotor.inertia_kg_m2": Assumption(
            _span(_ROTOR_INERTIA, like_nf1("inertia_kg_m2")), "NF1's, scaled to `prop_in`"
        ),
        "rotor.lag_ms": Assumption(_span(_ONE_CELL_LAG_MS) if sheet.cells == 1 else lag_ms, others),
        "rotor.max_rise_rad_s2": Assumption(_UNLIMITED, "no limit"),
        "rotor.max_fall_rad_s2": Assumption(_UNLIMITED, "no limit"),
        "rotor.drag_n_s2_m": Assumption(_span(_DRAG_PER_S, mass_kg / 4 / hover), others),
        "rotor.rolling_n_s2": Assumption(0.0, "left out"),
        "rotor.thrust_gone_mps": Assumption(_rounded(top * prop_m / 4), "half the tip speed"),
    }


def _top_rpm(sheet: Datasheet, thrust_n: float, prop_m: float) -> float:
    def rpm_needed(coefficient: float) -> float:
        return 60 * math.sqrt(thrust_n / (coefficient * AIR_KG_M3 * prop_m**4))

    loaded_rpm = _LOADED_SHARE * sheet.kv * sheet.cells * _CELL_V
    if loaded_rpm < rpm_needed(_MOST_THRUST_COEFFICIENT):
        raise KeyProblem(
            ("max_thrust_g",),
            f"no {sheet.prop_in:g}-inch propeller gives this at {loaded_rpm:,.0f} rpm, which is "
            "what `kv` and `cells` allow; give the thrust of one motor, in grams",
        )
    # A weak motor, such as a brushed one, is slowed much more by its propeller.
    return min(loaded_rpm, rpm_needed(_LEAST_THRUST_COEFFICIENT))


def _span(ends: tuple[float, float], scale: float = 1) -> Uniform:
    return Uniform(_rounded(ends[0] * scale, 3), _rounded(ends[1] * scale, 3))


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
