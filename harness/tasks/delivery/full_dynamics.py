"""`dynamics: full`: two whole aircraft, each under a velocity loop, with the load on two ropes.

The velocity loop is the geometric law, given the true state. It holds the height, follows a heading
that turns at the commanded rate, and is proportional and integral in horizontal velocity.
"""

from dataclasses import replace

import numpy as np

from firmware_bridge.delivery import STEP_S
from harness.controllers.geometric.law import steer
from harness.controllers.geometric.tune import tuned_laws
from harness.core.arrays import Array, Bools, Floats, Floats32
from harness.core.compiled import (
    LANES,
    Block,
    Layout,
    block_dtype,
    kernel,
    new_blocks,
    per_lane,
    put,
    stage,
    take,
)
from harness.core.constants import GRAVITY_MPS2
from harness.core.position_inputs import STARTS
from harness.scenario.draw import Episodes
from harness.sim import free_model, motors
from harness.sim.aircraft import hover_throttle
from harness.sim.body import DPS_PER_RAD_S
from harness.sim.clock import NEVER_MS, next_tick, set_up_clock
from harness.sim.formation import load
from harness.sim.formation.cameras import project
from harness.sim.formation.load import join_ends
from harness.sim.formation.plant import Course, Motion, VelocityCommand
from harness.sim.free_model import move_free
from harness.sim.motors import drive_motors
from harness.tasks.delivery.rules import CLOSEST_M

TICK_HZ, LOOP_HZ = 1000, 250
OFF_HEIGHT_M = 0.5
# Why an episode is lost, the gravest last. A block's `cause` is a position here, plus 1.
CAUSES = (
    f"an aircraft was over {OFF_HEIGHT_M:g} m off its height",
    "an aircraft tumbled",
    "the load touched the ground",
    "an aircraft touched the ground",
)
_OFF_HEIGHT, _TUMBLED, _LOAD_LANDED, _LANDED = range(1, 5)
_COLLIDED = "the aircraft came within their own width of each other"

_PATH_SAMPLES = 20  # a step
_LOOPS_A_SAMPLE, _TICKS_A_LOOP = round(STEP_S * LOOP_HZ / _PATH_SAMPLES), TICK_HZ // LOOP_HZ
_INTEGRAL_SHARE = 0.12  # of the velocity gain squared, as with PX4's default gains of 1.8 and 0.4
_POSITION, _VELOCITY, _ATTITUDE, _GYRO, _TARGET, _SPEED = (
    STARTS[name]
    for name in ("position_m", "velocity_mps", "attitude", "gyro_dps", "target_m", "target_mps")
)

_OWN: Layout = {
    "wanted": per_lane(3),  # m/s along world x and y, and rad/s of yaw
    "target": per_lane(3, dtype=np.float64),  # m: where the commands so far lead, and the height
    "heading": per_lane(2),  # rad and rad/s, which the aircraft is to follow
    "heading_step": per_lane(),  # the share of a change of yaw rate that is taken in one loop
    "cause": per_lane(dtype=np.int32),  # 0 until the aircraft is lost
}
BLOCK = block_dtype(_OWN, free_model.LAYOUT, motors.LAYOUT, load.LAYOUT)


class FullPlant:
    """A `DeliveryPlant` for these episodes. Row 2n of its blocks is episode n's left aircraft."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes = episodes

    def reset(self, course: Course) -> Motion:
        """Both hover with the load at rest, their loops having settled to its pull."""
        episodes, self._course = self._episodes, course
        drones_m = np.concatenate([course.drones_m, course.height_m[..., None]], 2)
        length_m = episodes.value("payload.length_m")
        length_m = np.where(np.isnan(length_m), episodes.value("spacing_m"), length_m)
        ends_m = load.hanging_ends(drones_m, length_m, episodes.value("payload.height_m"))
        start_m, rope_m = drones_m.reshape(-1, 3), ends_m.reshape(-1, 3)
        aircraft = _aircraft(episodes, np.linalg.norm(rope_m, axis=1))
        share = aircraft.value("payload.mass_g") / aircraft.value("airframe.mass_g")
        against_mps2 = GRAVITY_MPS2 * share[:, None] * rope_m / rope_m[:, 2:]
        roll = np.arctan2(-against_mps2[:, 1], GRAVITY_MPS2 + against_mps2[:, 2])
        throttle = hover_throttle(aircraft, 1 / np.cos(roll))

        self.blocks = blocks = new_blocks(BLOCK, len(aircraft))
        set_up_clock(blocks, TICK_HZ, TICK_HZ)
        free_model.set_up_free(blocks, aircraft, throttle, start_m, np.zeros_like(start_m))
        load.set_up_bar(blocks, ends_m, length_m)
        self._lines = motors.set_up_motors(blocks, aircraft, throttle, 0)
        put(blocks, "attitude", np.stack([np.cos(roll / 2), np.sin(roll / 2), *[0 * roll] * 2], 1))
        put(blocks, "wind_ms", [[0, NEVER_MS]])
        self._close_loops(aircraft, start_m, against_mps2)
        self._width_m = _width_m(aircraft)[::2]
        self._yaw_rad = np.zeros((len(episodes), 2))
        return self._motion(course.drones_m[:, None])

    def _close_loops(self, aircraft: Episodes, start_m: Floats, against_mps2: Floats) -> None:
        lag_s, blocks = self._course.lag_s.repeat(2), self.blocks
        self._laws = laws = tuned_laws(aircraft, LOOP_HZ, incremental=False, gives_rates=False)
        gain = np.minimum(take(laws, "velocity_gain", len(aircraft))[:, 0], 1 / lag_s)
        put(laws, "velocity_gain", _sideways(laws, "velocity_gain", gain))
        # An error of position is the integral of an error of velocity.
        put(laws, "position_gain", _sideways(laws, "position_gain", _INTEGRAL_SHARE * gain))
        laws["integral_gain"][:, :2] = 0
        put(laws, "integral", against_mps2 * [0, 0, 1])
        laws["speed"] = blocks["speed"]
        leaning_m = against_mps2 * [1, 1, 0] / (_INTEGRAL_SHARE * gain[:, None] ** 2)
        put(blocks, "target", start_m + leaning_m)
        put(blocks, "heading_step", -np.expm1(-1 / (LOOP_HZ * lag_s)))

    def step(self, command: VelocityCommand) -> Motion:
        count, yaw_rad_s = len(self._episodes), np.radians(command.yaw_dps)[..., None]
        wanted = np.concatenate([command.velocity_mps, yaw_rad_s], 2)
        put(self.blocks, "wanted", wanted.reshape(-1, 3))
        put(self.blocks, "wind", np.pad(command.wind_mps, ((0, 0), (0, 1))).repeat(2, 0))
        needed = np.logical_or.reduceat(command.flying, np.arange(0, count, LANES // 2))
        path = np.empty((len(self.blocks), _PATH_SAMPLES, 2, LANES))
        _fly_step(self.blocks, self._laws, self._lines, needed, path)
        by_drone = np.moveaxis(path, 3, 1).reshape(-1, 2, _PATH_SAMPLES, 2)[:count]
        return self._motion(by_drone.swapaxes(1, 2))

    def read(self, field: str) -> Floats:
        """A field of the blocks, as [N, 2 drones, ...]."""
        values = take(self.blocks, field, 2 * len(self._episodes))
        return np.ascontiguousarray(values.reshape(-1, 2, *values.shape[1:]), np.float64)

    def _motion(self, path_m: Floats) -> Motion:
        w, x, y, z = np.moveaxis(self.read("attitude"), 2, 0)
        roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = np.arcsin(np.clip(2 * (w * y - x * z), -1, 1))
        yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        self._yaw_rad = yaw = np.unwrap([self._yaw_rad, yaw], axis=0)[1]
        position_m, tilt_rad = self.read("position"), np.stack([roll, pitch], 2)
        ground_m, height_m = position_m[..., :2].copy(), position_m[..., 2].copy()
        cause = self.read("cause").max(1)
        lost = {words: cause == number for number, words in enumerate(CAUSES, 1)}
        # Narrower aircraft are too close, which ends their episode, before they can touch.
        apart_m = np.linalg.norm(path_m[:, :, 0] - path_m[:, :, 1], axis=2).min(1)
        lost[_COLLIDED] = (cause == 0) & (apart_m < self._width_m) & (self._width_m > CLOSEST_M)
        return Motion(
            path_m,
            self.read("velocity")[..., :2],
            yaw,
            project(ground_m, yaw, height_m, self._course.markers_m, tilt_rad),
            lost=lost,
            signals={
                "height_m": height_m,
                "tilt_deg": np.degrees(tilt_rad),
                "load_m": position_m + self.read("load_at"),
                "tension_n": self.read("tension"),
            },
        )


def _aircraft(episodes: Episodes, rope_m: Floats) -> Episodes:
    """Each episode twice, as an aircraft with half of the load on its rope."""
    both = episodes.subset(np.arange(len(episodes)).repeat(2))
    none = np.zeros(len(both))
    drawn = {path: values for path, values in both.drawn.items() if path.startswith("airframe.")}
    drawn |= {"payload.mass_g": both.value("payload.mass_g") / 2, "payload.rope_m": rope_m}
    drawn |= {"payload.swing_deg": none, "drag_area_cm2": none}
    key = both.key ^ np.tile(np.array([0, 1], np.uint32), len(episodes))
    return replace(both, scenario=episodes.scenario.carrier(), key=key, drawn=drawn)


def _width_m(aircraft: Episodes) -> Floats:
    """Across the propellers' tips. Unless their size is stated, they are the largest that fit."""
    arm_m = aircraft.vector("airframe.arm_mm", 2) / 1000
    prop_in = aircraft.scenario.airframe.prop_in
    prop_m = 0.0254 * prop_in if prop_in else 2 * arm_m.min(1)
    return np.asarray(2 * np.linalg.norm(arm_m, axis=1) + prop_m)


def _sideways(laws: Array, name: str, gain: Floats) -> Floats:
    """One of the law's gains, with this value along x and y."""
    return np.stack([gain, gain, take(laws, name, len(gain))[:, 2]], 1)


@stage
def _run_loops(b: Block, law: Block) -> None:
    """The law holds a heading of zero, so it is given axes that turn with the wanted heading."""
    o, q, dt = law.observed, b.attitude, law.dt
    for i in range(LANES):
        b.heading[1, i] += b.heading_step[i] * (b.wanted[2, i] - b.heading[1, i])
        b.heading[0, i] += b.heading[1, i] * dt
        c, s = np.cos(b.heading[0, i] / np.float32(2)), np.sin(b.heading[0, i] / np.float32(2))
        o[_ATTITUDE, i], o[_ATTITUDE + 3, i] = c * q[0, i] + s * q[3, i], c * q[3, i] - s * q[0, i]
        o[_ATTITUDE + 1, i] = c * q[1, i] + s * q[2, i]
        o[_ATTITUDE + 2, i] = c * q[2, i] - s * q[1, i]
        b.target[0, i] += b.wanted[0, i] * dt
        b.target[1, i] += b.wanted[1, i] * dt
        cos, sin = c * c - s * s, (c + c) * s
        x, y = b.target[0, i] - b.position[0, i], b.target[1, i] - b.position[1, i]
        o[_TARGET, i], o[_TARGET + 1, i] = cos * x + sin * y, cos * y - sin * x
        o[_TARGET + 2, i], o[_POSITION + 2, i] = b.target[2, i], b.position[2, i]
        u, v = b.wanted[0, i], b.wanted[1, i]
        o[_SPEED, i], o[_SPEED + 1, i] = cos * u + sin * v, cos * v - sin * u
        u, v, o[_VELOCITY + 2, i] = b.velocity[0, i], b.velocity[1, i], b.velocity[2, i]
        o[_VELOCITY, i], o[_VELOCITY + 1, i] = cos * u + sin * v, cos * v - sin * u
        o[_GYRO, i], o[_GYRO + 1, i] = b.rate[0, i] * DPS_PER_RAD_S, b.rate[1, i] * DPS_PER_RAD_S
        o[_GYRO + 2, i] = (b.rate[2, i] - b.heading[1, i]) * DPS_PER_RAD_S
    steer(law)
    for m in range(4):
        for i in range(LANES):
            b.command[m, i] = law.output[m, i]


@stage
def _watch(b: Block) -> None:
    """Note the gravest way in which each aircraft has been lost."""
    for i in range(LANES):
        x, y, height = b.attitude[1, i], b.attitude[2, i], b.position[2, i]
        cause = _OFF_HEIGHT if abs(height - b.target[2, i]) > OFF_HEIGHT_M else 0
        cause = _TUMBLED if x * x + y * y > 0.5 else cause
        cause = _LOAD_LANDED if height + b.load_at[2, i] <= 0 else cause
        cause = _LANDED if b.touched_ground[i] > 0 else cause
        b.cause[i] = max(b.cause[i], cause)


@kernel
def _fly_step(blocks: Array, laws: Array, lines: Floats32, needed: Bools, path: Floats) -> None:
    """Fill `path` [blocks, samples, 2, LANES]. A block that is not `needed` stands still."""
    for number in range(len(blocks)):
        b = blocks[number]
        for sample in range(_PATH_SAMPLES):
            for _ in range(_LOOPS_A_SAMPLE if needed[number] else 0):
                _run_loops(b, laws[number])
                for _ in range(_TICKS_A_LOOP):
                    next_tick(b)
                    drive_motors(b, lines[number])
                    join_ends(b)
                    move_free(b)
                _watch(b)
            for axis in range(2):
                for i in range(LANES):
                    path[number, sample, axis, i] = b.position[axis, i]
