"""What acts on the body: the faults of rotors, battery and air, and the payload's release."""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes, standard_normal
from harness.scenario.faults import MOTORS
from harness.sim import aircraft
from harness.sim.body import put_mass, to_body
from harness.sim.clock import NEVER_MS, Stream, whole_ms
from harness.sim.faults import active
from harness.sim.random import draw_normals
from harness.sim.rotor_effects import follow_wash

GUST, TURBULENCE, PUSH = range(3)
_STREAMS = (int(Stream.GUST), int(Stream.TURBULENCE), int(Stream.PUSH))

LAYOUT: Layout = {
    "release_ms": per_lane(dtype=np.int32),
    "bare_mass": per_lane(),
    "bare_inverse_mass": per_lane(),
    "bare_centre": per_lane(3),
    "bare_inertia": per_lane(3, 3),
    "bare_inverse_inertia": per_lane(3, 3),
    "sound_thrust_factor": per_lane(4),
    "sound_inverse_lag": per_lane(4),
    "faulty_thrust_factor": per_lane(4),
    "faulty_inverse_lag": per_lane(4),
    "wind": per_lane(3),  # m/s, in world axes
    "push_period_ms": per_lane(),
    "push_on_ms": per_lane(),
    "push_torque": per_lane(3),  # what `faults.push` applies now
    "adversary_torque": per_lane(3),
    # Three low-passed noises, each with three axes: GUST, TURBULENCE and PUSH.
    "coloured": per_lane(3, 3),
    "coloured_keep": per_lane(3, 3),
    "coloured_kick": per_lane(3, 3),
    # Shared by a block's episodes
    "next_event_ms": np.int32,
    "has_torque": np.bool_,
    "has_coloured": (np.uint8, 3),
}


def set_up_disturbances(blocks: Array, episodes: Episodes) -> None:
    """Call after `set_up_body` and `set_up_faults`."""

    def fault(path: str) -> Floats:
        return episodes.value(f"faults.{path}")

    bare = aircraft.bare_mass(episodes)
    put_mass(blocks, "bare_", bare, episodes)
    put(blocks, "release_ms", whole_ms(episodes.value("payload.release_s")))

    for name in ("thrust_factor", "inverse_lag"):
        blocks[f"sound_{name}"] = blocks[name]
    index = episodes.vector("faults.motor.index", episodes.scenario.faults.motor.count)
    faulty = (np.minimum(index.astype(int), MOTORS - 1)[..., None] == np.arange(MOTORS)).any(1)
    put(blocks, "faulty_thrust_factor", 1 - faulty * fault("motor.thrust_loss_pct")[:, None] / 100)
    blocks["faulty_thrust_factor"] *= blocks["thrust_factor"]
    extra_lag_ms = faulty * fault("motor.extra_lag_ms")[:, None]
    lag_ms = episodes.value("airframe.rotor.lag_ms")[:, None] + extra_lag_ms
    put(blocks, "faulty_inverse_lag", 1000 / lag_ms)

    heading = np.radians(fault("wind.heading_deg"))
    direction = np.stack([np.cos(heading), np.sin(heading), 0 * heading], 1)
    put(blocks, "wind", fault("wind.speed_mps")[:, None] * direction)
    put(blocks, "push_period_ms", 1000 * fault("push.period_s"))
    put(blocks, "push_on_ms", 10 * fault("push.period_s") * fault("push.duty_pct"))

    turbulence = np.radians(episodes.vector("airframe.turbulence.accel_dps2"))
    rms = [
        episodes.vector("faults.wind.gust_mps"),
        turbulence * episodes.vector("airframe.inertia_kg_m2"),
        episodes.vector("faults.push.torque_nm"),
    ]
    corners = ("faults.wind.gust_hz", "airframe.turbulence.corner_hz", "faults.push.corner_hz")
    _set_up_coloured(
        blocks, episodes, np.stack(rms, 1), np.stack([episodes.vector(path) for path in corners], 1)
    )
    coloured = blocks["has_coloured"] > 0
    blocks["has_torque"] = coloured[:, TURBULENCE] | coloured[:, PUSH]


def _set_up_coloured(blocks: Array, episodes: Episodes, rms: Floats, corner_hz: Floats) -> None:
    """First-order noise on the 1 kHz grid, which has its full size from the start."""
    keep = np.exp(-2 * np.pi * corner_hz / 1000)
    put(blocks, "coloured_keep", keep)
    put(blocks, "coloured_kick", rms * np.sqrt(1 - keep**2))
    if rms.any():
        start = [standard_normal(episodes.key, f"coloured {channel}") for channel in range(9)]
        put(blocks, "coloured", rms * np.stack(start, 1).reshape(-1, 3, 3))
    blocks["has_coloured"] = blocks["coloured_kick"].any(axis=(2, 3))


@scalar
def _apply_events(b: Block) -> None:
    """What changes in a step: the payload drops, or a motor's damage begins or ends."""
    soonest = NEVER_MS
    for i in range(LANES):
        if b.release_ms[i] <= b.ms:
            b.release_ms[i] = NEVER_MS
            b.mass[i], b.inverse_mass[i] = b.bare_mass[i], b.bare_inverse_mass[i]
            for row in range(3):
                b.centre[row, i] = b.bare_centre[row, i]
                for column in range(3):
                    b.inertia[row, column, i] = b.bare_inertia[row, column, i]
                    b.inverse_inertia[row, column, i] = b.bare_inverse_inertia[row, column, i]
        soonest = min(soonest, b.release_ms[i])
        for m in range(4 if b.has_motor else 0):
            if active(b.motor_ms, i, b.ms):
                b.thrust_factor[m, i] = b.faulty_thrust_factor[m, i]
                b.inverse_lag[m, i] = b.faulty_inverse_lag[m, i]
            else:
                b.thrust_factor[m, i] = b.sound_thrust_factor[m, i]
                b.inverse_lag[m, i] = b.sound_inverse_lag[m, i]
        for end in range(2):
            if b.motor_ms[end, i] > b.ms:
                soonest = min(soonest, b.motor_ms[end, i])
    b.next_event_ms = soonest


@scalar
def battery_supply(b: Block, i: int, load: float) -> float:
    """The share of the nominal voltage that is left when the commands' mean square is `load`."""
    loss = b.battery_drop[i] + b.battery_sag[i] * load
    supply: float = F(1) - loss * active(b.battery_ms, i, b.ms)
    return supply


@stage
def disturb(b: Block) -> None:
    """Set the plant's inputs, other than its motor commands, for this tick."""
    ms = b.ms
    if not b.on_grid:
        return
    if ms >= b.next_event_ms:
        _apply_events(b)

    for kind in range(3):
        for a in range(3 if b.has_coloured[kind] else 0):
            draw_normals(b, _STREAMS[kind] + a, ms)
            for i in range(LANES):
                kick = b.coloured_kick[kind, a, i] * b.drawn[i]
                b.coloured[kind, a, i] = b.coloured[kind, a, i] * b.coloured_keep[kind, a, i] + kick

    if b.has_wash:
        follow_wash(b)

    if b.has_battery:
        for i in range(LANES):
            u0, u1, u2, u3 = b.applied[0, i], b.applied[1, i], b.applied[2, i], b.applied[3, i]
            b.supply[i] = battery_supply(b, i, F(0.25) * (u0 * u0 + u1 * u1 + u2 * u2 + u3 * u3))

    if b.has_wind or b.is_free:
        for i in range(LANES):
            blowing = active(b.wind_ms, i, ms)
            b.air[0, i], b.air[1, i], b.air[2, i] = to_body(
                b,
                i,
                b.velocity[0, i] - blowing * (b.wind[0, i] + b.coloured[GUST, 0, i]),
                b.velocity[1, i] - blowing * (b.wind[1, i] + b.coloured[GUST, 1, i]),
                b.velocity[2, i] - blowing * (b.wind[2, i] + b.coloured[GUST, 2, i]),
            )

    for a in range(3 if b.has_torque else 0):
        for i in range(LANES):
            since = F(ms) - F(b.push_ms[0, i])
            phase = since - np.floor(since / b.push_period_ms[i]) * b.push_period_ms[i]
            pushing = active(b.push_ms, i, ms) * F(phase < b.push_on_ms[i])
            b.push_torque[a, i] = b.coloured[PUSH, a, i] * pushing
            natural = b.push_torque[a, i] + b.coloured[TURBULENCE, a, i] * b.turbulence_size[i]
            b.outside_torque[a, i] = natural + b.adversary_torque[a, i]
