"""The geometric law's tune, from the airframe's figures alone."""

from dataclasses import replace

import numpy as np

from harness.controllers.geometric.law import LAW
from harness.core.arrays import Array, Floats
from harness.core.compiled import new_blocks, put
from harness.scenario.draw import Episodes
from harness.sim import aircraft

# A lead makes the rotors' lag this much shorter, but no shorter than this.
_MOST_LEAD, _SHORTEST_LAG_S = 5.0, 0.008
_LATENCY_S = 0.004  # that the tune allows for
_RATE_LOOP_S = 0.008  # and half the rotors' lag: what another's rate loop is taken to add
# Each gain in 1/s, times the lag and delay of the whole loop. Those of roll and pitch give 47° and
# 9 dB in a chain of four integrators with that lag; they came from a search for the stiffest such.
_GAINS = {
    "rate_gain": (0.41, 0.41, 0.2),
    "attitude_gain": (0.138, 0.138, 0.05),
    "velocity_gain": (0.088, 0.088, 0.2),
    "position_gain": (0.043, 0.043, 0.07),
}
_INTEGRAL_SHARE = 0.3  # of the position gain: where the integral takes over
_FILTER = 0.5  # likewise for each of `indi`'s two low-pass filters


def tuned_laws(
    episodes: Episodes, loop_hz: float, *, incremental: bool, gives_rates: bool
) -> Array:
    """Blocks of `LAW`, each lane tuned for its episode's aircraft."""
    laws = new_blocks(LAW, len(episodes))
    laws["dt"], laws["incremental"] = 1 / loop_hz, incremental
    laws["gives_rates"] = gives_rates
    laws["spin"] = aircraft.ROTOR_SPINS * (-1 if episodes.scenario.airframe.yaw_reversed else 1)
    for name, values in _tune(episodes, loop_hz, gives_rates).items():
        put(laws, name, values)
    return laws


def _tune(episodes: Episodes, loop_hz: float, gives_rates: bool) -> dict[str, Floats]:
    """The fields of `LAW`, with a row for each episode."""

    def rotor(key: str) -> Floats:
        return episodes.value(f"airframe.rotor.{key}")

    none, dt = np.zeros(len(episodes)), 1 / loop_hz
    bare = replace(
        episodes, drawn=episodes.drawn | {"payload.mass_g": none, "faults.mass_error_pct": none}
    )
    mass_kg, curve = episodes.value("airframe.mass_g") / 1000, aircraft.speed_curve(episodes)
    hover, rotor_lag_s = aircraft.hover_speed(bare), rotor("lag_ms") / 1000
    led_s = np.clip(rotor_lag_s / _MOST_LEAD, np.minimum(_SHORTEST_LAG_S, rotor_lag_s), None)
    delay_s = (rotor("delay_ms") + rotor("esc_lag_ms")) / 1000 + dt / 2
    lag_s = delay_s + (rotor_lag_s / 2 + _RATE_LOOP_S if gives_rates else led_s)
    tuned_s = (lag_s + _LATENCY_S)[:, None]
    along_m, across_m = episodes.vector("airframe.arm_mm", 2).T / 1000
    yaw_m = np.maximum(rotor("torque_per_thrust_m"), 1e-4)
    # Speeding a rotor up turns the body as much as its drag does over this time.
    reaction_s = rotor("inertia_kg_m2") / (2 * yaw_m * rotor("thrust_n_s2") * hover)
    lag_step = -np.expm1(-dt / rotor_lag_s)
    gains = {name: np.array(shares) / tuned_s for name, shares in _GAINS.items()}
    return gains | {
        "integral_gain": gains["velocity_gain"] * gains["position_gain"] * _INTEGRAL_SHARE,
        "filter_rad_s": _FILTER / tuned_s[:, 0],
        "lag_s": lag_s,
        "lead": -np.expm1(-dt / led_s) / lag_step,
        "lag_step": lag_step,
        "yaw_step": dt / (dt + reaction_s),
        "mass": mass_kg,
        "inertia": episodes.vector("airframe.inertia_kg_m2"),
        "lever": np.stack([across_m, along_m, yaw_m], 1),
        "centre": episodes.vector("airframe.centre_of_mass_mm")[:, :2] / 1000,
        "curve": curve,
        "thrust_factor": rotor("thrust_n_s2"),
        "speed": hover[:, None],
        "speed_range": np.stack([curve[:, 0], aircraft.settled_speed(curve, none + 1)], 1),
        "most_change": dt * np.stack([rotor("max_fall_rad_s2"), rotor("max_rise_rad_s2")], 1),
        "drag": rotor("drag_n_s2_m") / mass_kg,
        "thrust_fade": 1 / rotor("thrust_gone_mps"),
    }
