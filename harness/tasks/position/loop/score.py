"""Metrics that accumulate in flight, and the rule for a lost episode.

Motion is scored every `SCORE_MS`, and motor commands at every tick of the controller.
"""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES, Block, F, Layout, clip, per_lane, put, scalar, stage, take
from harness.core.constants import GRAVITY_MPS2
from harness.core.flights import Flights, unsaturated
from harness.scenario.draw import Episodes
from harness.sim.body import DPS_PER_RAD_S, to_body, to_world
from harness.sim.clock import whole_ms
from harness.tasks.position.loop.path import scored_s
from harness.tasks.position.metrics import most_oscillation_dps

# A block's `cause` is a position here, plus 1.
CAUSES = (
    "it strayed far from the path",
    "it oscillated",
    "it spun",
    "it tumbled",
    "its load struck it",
    "its load touched the ground",
    "it touched the ground",
    "a command or the motion was not finite",
)
_STRAYED, _OSCILLATED, _SPUN, _TUMBLED, _STRUCK, _LOAD_LANDED, _LANDED, _NOT_FINITE = range(1, 9)
_STAYED = "it flew under half of the path's length"  # which is known only at the end

SCORE_MS = 5
_SLOW_HZ = 1.5  # motion below this is tracking; above it, oscillation
_WATCHED, _WINDOW_SAMPLES, _WINDOWS = 6, 50, 4
_OSCILLATION_S = (_WINDOWS + 1) * _WINDOW_SAMPLES * SCORE_MS / 1000  # the least that can show one
_LONGEST_WINDOWS = 12  # an oscillation that lasts these 3 s is a loss
_DPS_PER_MPS2 = 10.0  # so that thrust may swing by about half of the weight
_MOST_HEADING_DEG = 160.0  # short of 180, which a quick spin could pass between two samples
_REACH = 1.5  # of the propellers' tips, over the motors' distance from the middle
_UNFLOWN_M = 0.1  # of a path's length, which may be only its file's noise
_IDLE, _TOP = (F(end) for end in unsaturated())

_SAMPLES, _POSITION, _ESTIMATE, _HEIGHT, _HEADING, _SPEED, _TARGET_SPEED, _SUMS = range(8)
_COMMANDS, _ACTIVITY, _SATURATED, _POWER, _FAULTY, _COMMAND_SUMS = range(6)
_DISTANCE2, _UNTILTED, _UNSWUNG, _OSCILLATION, _PEAKS = range(5)

LAYOUT: Layout = {
    "settle_ms": per_lane(dtype=np.int32),
    "end_ms": per_lane(dtype=np.int32),
    "cause": per_lane(dtype=np.int32),  # 0 until the episode is lost
    "stray2": per_lane(),
    "most_oscillation": per_lane(),
    # Made in loops of their own, since a long loop over numbers of both widths is not vectorised.
    "true_position": per_lane(3),
    "load_height": per_lane(),
    "terms": per_lane(_SUMS),
    "sums": per_lane(_SUMS, dtype=np.float64),
    "recent_commands": per_lane(_COMMAND_SUMS),  # float32 would lose digits over a whole flight
    "command_sums": per_lane(_COMMAND_SUMS, dtype=np.float64),
    "previous_command": per_lane(4),
    "peaks": per_lane(_PEAKS),  # angles are kept as 1 − cos
    # The body rates, and then roll and pitch beyond what the path takes. An oscillation shows in
    # both, while a quick path shows only in the first, and lagging behind it only in the second.
    # The last is the acceleration along the thrust, beyond the path's.
    "watched_dps": per_lane(_WATCHED),
    "slow_dps": per_lane(2, _WATCHED),
    "fast_dps": per_lane(_WATCHED),  # summed over this window
    "recent_oscillation": per_lane(_WINDOWS),
    "restless_windows": per_lane(dtype=np.int32),
    "load_above": per_lane(),  # m over the rotors' plane
    "struck": per_lane(),
    "not_finite": per_lane(),
    # Shared by a block's episodes
    "scores": np.int64,  # so far
}


def set_up_score(blocks: Array, episodes: Episodes) -> None:
    settle_s = episodes.value("settle_s")
    put(blocks, "settle_ms", whole_ms(settle_s))
    put(blocks, "end_ms", whole_ms(settle_s + scored_s(episodes)))
    stray_m = episodes.scenario.stray_m or 2.5 + 3 * episodes.value("noise.gps_m")
    put(blocks, "stray2", np.atleast_1d(stray_m) ** 2)
    put(blocks, "most_oscillation", most_oscillation_dps(episodes.value("faults.wind.gust_mps")))
    blocks["previous_command"] = blocks["command"]


@stage
def score_commands(b: Block) -> None:
    """Also replaces commands that no ESC could follow with ones that it can."""
    ms, sums, moved = b.ms, b.recent_commands, F(0.25) * F(b.tick > 0)
    for i in range(LANES):
        flying = F(ms < b.end_ms[i])
        scored = flying * F(ms >= b.settle_ms[i])
        total, change, square, lowest, highest = F(0), F(0), F(0), F(1), F(0)
        for m in range(4):
            asked = b.command[m, i]
            total += asked
            lowest, highest = min(lowest, asked), max(highest, asked)
            u = clip(asked, F(0), F(1)) if abs(asked) < F(np.inf) else F(0)
            change += abs(u - b.previous_command[m, i])
            square += u * u
            b.command[m, i] = b.previous_command[m, i] = u
        unusable = not abs(total) < F(np.inf)
        b.not_finite[i] += flying * F(unusable)
        sums[_FAULTY, i] += flying * F(unusable | (lowest < F(-1e-6)) | (highest > F(1.000001)))
        sums[_COMMANDS, i] += scored
        sums[_ACTIVITY, i] += scored * moved * change
        sums[_SATURATED, i] += scored * F((lowest <= _IDLE) | (highest >= _TOP))
        sums[_POWER, i] += scored * F(0.25) * square


@scalar
def _distance2(b: Block, place: Array, i: int) -> float:
    x, y = place[0, i] - b.target[0, 0, i], place[1, i] - b.target[0, 1, i]
    z = place[2, i] - b.target[0, 2, i]
    squared: float = x * x + y * y + z * z
    return squared


@scalar
def _heading_deg(w: float, z: float) -> float:
    """The size of an attitude's twist about the vertical: 2·atan|z/w|, within 0.2 %."""
    ratio = min(abs(w), abs(z)) / max(abs(w), abs(z), F(1e-9))
    r2 = ratio * ratio
    deg = ratio * (F(114.5) - r2 * (F(36.8) - r2 * (F(16.77) - r2 * F(4.47))))
    heading: float = deg if abs(z) <= abs(w) else F(180) - deg
    return heading


@stage
def score_motion(b: Block) -> None:
    ms, dt, q = b.ms, F(SCORE_MS / 1000), b.attitude
    for a in range(3):
        for i in range(LANES):
            b.true_position[a, i] = b.position[a, i]
    for i in range(LANES):
        b.load_height[i] = b.position[2, i] + b.load_at[2, i]
        u, v, w = F(b.velocity[0, i]), F(b.velocity[1, i]), F(b.velocity[2, i])
        b.terms[_SPEED, i] = np.sqrt(u * u + v * v + w * w)
    for i in range(LANES if b.has_rope else 0):
        x, y, z = to_body(b, i, F(b.load_at[0, i]), F(b.load_at[1, i]), F(b.load_at[2, i]))
        arm2 = b.rotor_at[0, 0, i] ** 2 + b.rotor_at[0, 1, i] ** 2
        b.struck[i] = (z * b.load_above[i] < F(0)) & (x * x + y * y < F(_REACH**2) * arm2)
        b.load_above[i] = z
    for i in range(LANES):
        # The thrust that the path takes, and how fast that turns.
        fx, fy, fz = b.target[2, 0, i], b.target[2, 1, i], b.target[2, 2, i] + F(GRAVITY_MPS2)
        jx, jy, jz = b.target[3, 0, i], b.target[3, 1, i], b.target[3, 2, i]
        scale = F(1) / max(fx * fx + fy * fy + fz * fz, F(4))
        roll, pitch, _ = to_body(b, i, fy * jz - fz * jy, fz * jx - fx * jz, fx * jy - fy * jx)
        b.watched_dps[3, i] = (b.rate[0, i] - roll * scale) * DPS_PER_RAD_S
        b.watched_dps[4, i] = (b.rate[1, i] - pitch * scale) * DPS_PER_RAD_S
        for a in range(3):
            b.watched_dps[a, i] = b.rate[a, i] * DPS_PER_RAD_S
        surplus_mps2 = b.specific_force[2, i] - np.sqrt(fx * fx + fy * fy + fz * fz)
        b.watched_dps[5, i] = surplus_mps2 * F(_DPS_PER_MPS2)

        ux, uy, uz = to_world(b, i, F(0), F(0), F(1))
        distance2, tied = _distance2(b, b.true_position, i), ms < b.rope_until_ms[i]
        heading = _heading_deg(q[0, i], q[3, i])
        tumbled = (uz < F(0)) & (ux * fx + uy * fy + uz * fz < F(0))
        load_landed = tied & (b.load_height[i] <= F(0))
        broken = (b.not_finite[i] > F(0)) | (not distance2 < F(np.inf))
        cause = max(
            _STRAYED * (distance2 > b.stray2[i]),
            _OSCILLATED * (b.restless_windows[i] >= _LONGEST_WINDOWS),
            _SPUN * ((uz > F(0)) & (heading > F(_MOST_HEADING_DEG))),
            _TUMBLED * tumbled,
            _STRUCK * (tied & (b.struck[i] > F(0))),
            _LOAD_LANDED * load_landed,
            _LANDED * (b.touched_ground[i] > F(0)),
            _NOT_FINITE * broken,
        )
        # One sample past the end still counts, or the last few milliseconds would go unseen.
        b.cause[i] += cause * ((b.cause[i] == 0) & (ms < b.end_ms[i] + SCORE_MS))

        scored = (ms >= b.settle_ms[i]) & (ms < b.end_ms[i])
        height = b.true_position[2, i] - b.target[0, 2, i]
        u, v, w = b.target[1, 0, i], b.target[1, 1, i], b.target[1, 2, i]
        b.terms[_TARGET_SPEED, i] = np.sqrt(u * u + v * v + w * w)
        b.terms[_SAMPLES, i] = F(scored)
        b.terms[_POSITION, i] = distance2
        b.terms[_ESTIMATE, i] = _distance2(b, b.believed_position, i)
        b.terms[_HEIGHT, i], b.terms[_HEADING, i] = height * height, heading * heading
        b.peaks[_DISTANCE2, i] = max(b.peaks[_DISTANCE2, i], distance2 if scored else F(0))
        b.peaks[_UNTILTED, i] = max(b.peaks[_UNTILTED, i], F(1) - uz if scored else F(0))

    for i in range(LANES if b.has_rope else 0):
        if ms < min(b.rope_until_ms[i], b.end_ms[i]):
            x, y, z = to_world(b, i, b.rope_knot[0, i], b.rope_knot[1, i], b.rope_knot[2, i])
            x, y, z = b.load_at[0, i] - x, b.load_at[1, i] - y, b.load_at[2, i] - z
            swung = 1 + z / np.sqrt(x * x + y * y + z * z + 1e-18)
            b.peaks[_UNSWUNG, i] = max(b.peaks[_UNSWUNG, i], F(swung))
    for row in range(_SUMS):
        for i in range(LANES):
            b.sums[row, i] += b.terms[row, i] if b.terms[_SAMPLES, i] > F(0) else F(0)
    gain = F(2 * np.pi * _SLOW_HZ) * dt
    for a in range(_WATCHED):  # a second-order Butterworth high-pass filter
        for i in range(LANES):
            fast = b.watched_dps[a, i] - b.slow_dps[1, a, i] - F(2**0.5) * b.slow_dps[0, a, i]
            b.slow_dps[0, a, i] += gain * fast
            b.slow_dps[1, a, i] += gain * b.slow_dps[0, a, i]
            b.fast_dps[a, i] += abs(fast)
    b.scores += 1
    if b.scores % _WINDOW_SAMPLES == 0:
        _close_window(b)


@stage
def _close_window(b: Block) -> None:
    slot, fast = b.scores // _WINDOW_SAMPLES % _WINDOWS, b.fast_dps
    for i in range(LANES):
        roll, pitch = min(fast[0, i], fast[3, i]), min(fast[1, i], fast[4, i])
        size = max(roll, pitch, fast[2, i]) / F(_WINDOW_SAMPLES)
        restless = max(size, fast[5, i] / F(_WINDOW_SAMPLES)) > b.most_oscillation[i]
        for a in range(_WATCHED):
            fast[a, i] = 0
        b.restless_windows[i] = (b.restless_windows[i] + 1) * restless
        b.recent_oscillation[slot, i] = least = size * b.terms[_SAMPLES, i]
        for window in range(_WINDOWS):
            least = min(least, b.recent_oscillation[window, i])
        b.peaks[_OSCILLATION, i] = max(b.peaks[_OSCILLATION, i], least)
    for row in range(_COMMAND_SUMS):
        for i in range(LANES):
            b.command_sums[row, i] += b.recent_commands[row, i]
            b.recent_commands[row, i] = 0


def read_scores(blocks: Array, episodes: int, loop_hz: float) -> Flights:
    def field(name: str) -> Floats:
        return take(blocks, name, episodes).astype(np.float64).T

    sums, peaks = field("sums"), field("peaks")
    commands = field("command_sums") + field("recent_commands")
    long_enough = field("end_ms") - field("settle_ms") >= 1000 * _OSCILLATION_S
    with np.errstate(all="ignore"):  # a flight that blew up gives NaN
        rms, mean = np.sqrt(sums / sums[_SAMPLES]), commands / commands[_COMMANDS]
        angles_deg = np.degrees(np.arccos((1 - peaks).clip(-1, 1)))
    metrics = {
        "position_rms_m": rms[_POSITION],
        "estimate_rms_m": rms[_ESTIMATE],
        "position_max_m": np.sqrt(peaks[_DISTANCE2]),
        "height_rms_m": rms[_HEIGHT],
        "heading_rms_deg": rms[_HEADING],
        "tilt_max_deg": angles_deg[_UNTILTED],
        "oscillation_dps": np.where(long_enough, peaks[_OSCILLATION], np.nan),
        "motor_activity": mean[_ACTIVITY] * loop_hz,
        "saturation_pct": 100 * mean[_SATURATED],
        "power_pct": 100 * mean[_POWER],
        "out_of_range_pct": 100 * commands[_FAULTY] / np.ceil(field("end_ms") * loop_hz / 1000),
        "swing_max_deg": np.where(field("rope_until_ms") > 0, angles_deg[_UNSWUNG], np.nan),
    }
    flights = Flights(metrics, np.zeros(episodes, bool))
    for number, cause in enumerate(CAUSES, 1):
        flights.lose(field("cause") == number, cause)
    flown_m, path_m = sums[[_SPEED, _TARGET_SPEED]] * SCORE_MS / 1000
    flights.lose(2 * flown_m < path_m - _UNFLOWN_M, _STAYED)
    return flights
