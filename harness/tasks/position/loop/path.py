"""The target's position and its first four derivatives, from a figure or from a user's file."""

import numpy as np

from harness.core.arrays import Array, Floats, Floats32
from harness.core.compiled import LANES, Block, F, Layout, per_lane, put, scalar, stage
from harness.scenario.draw import Episodes
from harness.tasks.position.trajectory import Trajectory

ORDERS = 5  # position to snap
RAMP_S = 3.0
_TABLE_HZ, _RUN_UP_S = 200, 2.0
_SMOOTHING_S = 0.04  # of a file's derivatives, which would otherwise magnify its rounding

LAYOUT: Layout = {
    "target": per_lane(ORDERS, 3),
    "figure_hz": per_lane(dtype=np.float64),
    "figure_size": per_lane(2),  # m, along x and y
    "figure_harmonic": per_lane(2),  # of each axis's sine
    "figure_phase": per_lane(2),  # in turns
    "table_start_s": per_lane(dtype=np.float64),
}


def scored_s(episodes: Episodes) -> Floats:
    trajectory: Trajectory = episodes.scenario.trajectory
    if trajectory.kind == "csv":
        return np.full(len(episodes), trajectory.scored_bounds_s()[0])
    if trajectory.laps is None:
        return episodes.value("trajectory.duration_s")
    return trajectory.laps * episodes.value("trajectory.period_s")


def set_up_path(blocks: Array, episodes: Episodes) -> tuple[Floats32, Floats, Floats]:
    """Returns a file's table [samples, ORDERS, 3], and the first position and velocity [N, 3]."""
    trajectory: Trajectory = episodes.scenario.trajectory
    if trajectory.kind == "csv":
        table, start_s = _table(trajectory.points()), episodes.value("settle_s") - _RUN_UP_S
        put(blocks, "table_start_s", start_s)
        first = table[np.rint(-start_s * _TABLE_HZ).clip(0).astype(int)].astype(np.float64)
        return table, first[:, 0], first[:, 1]
    size_m, height_m = episodes.value("trajectory.size_m", 0), episodes.value("trajectory.height_m")
    harmonic = np.array([[1, 2 if trajectory.kind == "figure_eight" else 1]])
    put(blocks, "figure_hz", 1 / episodes.value("trajectory.period_s", np.inf))
    put(blocks, "figure_size", size_m[:, None] / harmonic)
    put(blocks, "figure_harmonic", harmonic)
    put(blocks, "figure_phase", [[0.25, 0]])
    start_m = np.stack([size_m, 0 * size_m, height_m], 1)
    put(blocks, "target", start_m[:, None] * np.eye(ORDERS)[0, :, None])
    return np.empty((0, ORDERS, 3), np.float32), start_m, 0 * start_m


def _table(points: Floats) -> Floats32:
    """The file's path, after a level run-up that reaches its first row at its first speed."""
    from scipy.interpolate import Akima1DInterpolator
    from scipy.ndimage import gaussian_filter1d

    t_s, place = points[:, 0], points[:, 1:]
    if len(t_s) == 2:  # Akima's method needs three
        t_s, place = np.insert(t_s, 1, t_s.mean()), np.insert(place, 1, place.mean(0), 0)
    curve = Akima1DInterpolator(t_s, place, method="makima")
    flown = curve((np.arange(np.ceil(t_s[-1] * _TABLE_HZ) + 1) / _TABLE_HZ).clip(max=t_s[-1]))
    share = np.arange(_RUN_UP_S * _TABLE_HZ)[:, None] / (_RUN_UP_S * _TABLE_HZ)
    level_mps = curve(0, 1) * [1, 1, 0]
    run_up = place[0] + level_mps * _RUN_UP_S * (share**4 * (2.5 - 3 * share + share**2) - 0.5)
    # It carries on straight past the end, so that no braking is asked for before it.
    beyond = flown[-1] + curve(t_s[-1], 1) * np.arange(1, _TABLE_HZ)[:, None] / _TABLE_HZ
    orders = [np.concatenate([run_up, flown, beyond])]
    smooth = gaussian_filter1d(orders[0], _SMOOTHING_S * _TABLE_HZ, 0, mode="nearest")
    for _ in range(1, ORDERS):
        orders.append(smooth := np.gradient(smooth, 1 / _TABLE_HZ, axis=0))
    return np.ascontiguousarray(np.stack(orders, 1)[: -_TABLE_HZ // 2], np.float32)


@scalar
def _sine(turn: float) -> float:
    """sin(2π·turn) within 1e-6, as a polynomial, since a library call would not vectorise."""
    turn -= np.rint(turn)
    x = F(2 * np.pi) * max(min(turn, F(0.5) - turn), F(-0.5) - turn)
    x2 = x * x
    series = F(1 / 120) - x2 * (F(1 / 5040) - x2 * (F(1 / 362_880) - x2 * F(1 / 39_916_800)))
    sine: float = x * (F(1) - x2 * (F(1 / 6) - x2 * series))
    return sine


@stage
def follow_path(b: Block, table: Floats32) -> None:
    """Set `target` for the present time."""
    if len(table):
        for i in range(LANES):
            place = min(max((b.t - b.table_start_s[i]) * _TABLE_HZ, 0.0), len(table) - 1.001)
            row, part = int(place), F(place % 1)
            for order in range(ORDERS):
                for a in range(3):
                    before, after = table[row, order, a], table[row + 1, order, a]
                    b.target[order, a, i] = before + part * (after - before)
        return

    # The share of full speed is 10u³ − 15u⁴ + 6u⁵. These are its integral and derivatives.
    u = min(b.t / RAMP_S, 1.0)
    elapsed_s = RAMP_S * u**4 * (2.5 - 3 * u + u * u) + max(b.t - RAMP_S, 0.0)
    pace = F(u**3 * (10 - 15 * u + 6 * u * u))
    pace1 = F(30 * (u * (1 - u)) ** 2 / RAMP_S)
    pace2 = F(60 * u * (1 - u) * (1 - 2 * u) / RAMP_S**2)
    pace3 = F(60 * (1 - 6 * u * (1 - u)) / RAMP_S**3 if u < 1 else 0.0)
    for a in range(2):
        for i in range(LANES):
            laps = b.figure_hz[i] * elapsed_s
            turn = F(laps - np.rint(laps)) * b.figure_harmonic[a, i] + b.figure_phase[a, i]
            sin = b.figure_size[a, i] * _sine(turn)
            cos = b.figure_size[a, i] * _sine(turn + F(0.25))
            full = F(2 * np.pi) * F(b.figure_hz[i]) * b.figure_harmonic[a, i]
            w, w1, w2, w3 = full * pace, full * pace1, full * pace2, full * pace3
            b.target[0, a, i] = sin
            b.target[1, a, i] = w * cos
            b.target[2, a, i] = w1 * cos - w * w * sin
            b.target[3, a, i] = (w2 - w * w * w) * cos - F(3) * w * w1 * sin
            b.target[4, a, i] = (w3 - F(6) * w * w * w1) * cos + (
                w * w * w * w - F(4) * w * w2 - F(3) * w1 * w1
            ) * sin
