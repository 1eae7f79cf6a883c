"""The free-flight model against real Crazyflie flights: python -m benchmarks.nanobench FOLDER

FOLDER is `datasets/dataset` of syediu/nanobench-iros2026 (0ae7d68). The simulator is given the
logged motor commands, voltage and attitude, and predicts the motion. It is fitted on some shapes of
path, and tested on others. The set's mass is in doubt, so only ratios to the mass are fitted.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import harness
from harness.core.arrays import Floats
from harness.core.compiled import put
from harness.logs.table import CsvTable
from harness.scenario.draw import draw
from harness.tasks.position.loop.world import PositionWorld

FITTED_SHAPES = ("circle", "figure8", "helix")
_MOTORS = [f"motor_motor_m{m}" for m in range(1, 5)]
_COLUMNS = [
    "px",
    "py",
    "pz",
    "vx",
    "vy",
    "vz",
    "qw",
    "qx",
    "qy",
    "qz",
    *_MOTORS,
    "pwr_pm_vbat",
    "t",
]
_HZ, _BEFORE, _AHEAD, _NOMINAL_V = 100, 30, 50, 3.4  # the rotors settle in the samples before
_START = {"speed.idle_rpm": 3982, "speed.linear_rpm": 15080, "lag_ms": 90, "drag_n_s2_m": 1.9e-6}
_SCENARIO = {
    "task": "position_tracking",
    "airframe": "crazyflie",
    "trajectory": {"kind": "hover", "height_m": 100},
    "latency_ms": 0,
    "controllers": {"unused": {"scripted": "geometric"}},
    "gates": [],
}


def windows(files: list[Path]) -> Floats:
    """[windows, samples, columns]: every stretch without a gap in which the aircraft flew."""
    found, length = [], _BEFORE + _AHEAD + 1
    for file in files:
        rows = np.stack(list(CsvTable(file, _COLUMNS).read().values()), 1)
        # The markers' frame is tilted on the aircraft by up to 4°, which shows before take-off.
        attitude = Rotation.from_quat(np.roll(rows[:, 6:10], -1, 1))
        on_ground = attitude[:_BEFORE].mean()
        mount, _ = Rotation.align_vectors(on_ground.inv().apply([0, 0, 1]), [0, 0, 1])
        rows[:, 6:10] = np.roll((attitude * mount).as_quat(), 1, 1)
        cut = rows[: len(rows) // length * length].reshape(-1, length, len(_COLUMNS))
        commands = cut[..., 10:14]  # some flights have values that no motor was given
        flying = (cut[..., 2] > 0.3).all(1) & ((commands > 0) & (commands < 65536)).all((1, 2))
        found.append(cut[flying & (np.ptp(cut[..., -1], axis=1) < length / _HZ)])
    return np.concatenate(found)


def predicted(flown: Floats, shares: Floats) -> Floats:
    """Position and velocity [windows, `_AHEAD`, 6], with the rotor at these shares of `_START`."""
    rotor = {
        f"airframe.rotor.{key}": _START[key] * share
        for key, share in zip(_START, shares, strict=True)
    }
    held = {f"airframe.inertia_kg_m2.{axis}": 100 for axis in range(3)}  # the log turns it
    episodes = draw(harness.load(_SCENARIO), range(len(flown)), overrides=rotor | held)
    world, path = PositionWorld(episodes, _HZ), []
    above = np.array([0, 0, 100])
    for step in range(_BEFORE + _AHEAD):
        now = flown[:, step]
        if step == _BEFORE:
            put(world.blocks, "position", now[:, :3] + above)
            put(world.blocks, "velocity", now[:, 3:6])
        put(world.blocks, "attitude", now[:, 6:10])
        put(world.blocks, "supply", now[:, 14] / _NOMINAL_V)
        world.step(now[:, 10:14] / 65535)
        path.append(np.hstack([world.read("position") - above, world.read("velocity")]))
    return np.stack(path[_BEFORE:], 1)


def misses(flown: Floats, path: Floats) -> tuple[Floats, Floats]:
    """Of the mean acceleration in each 0.1 s, and of the position after 0.5 s."""
    error = np.pad(path - flown[:, _BEFORE + 1 :, :6], ((0, 0), (1, 0), (0, 0)))
    return np.diff(error[:, ::10, 3:], axis=1) / 0.1, error[:, -1, :3]


def main(folder: Path) -> None:
    files = list(
        {file.read_bytes(): file for file in sorted(folder.glob("B*_fast_*.csv"))}.values()
    )
    fitting = [file for file in files if file.name.split("_")[1] in FITTED_SHAPES]
    fitted, tested = windows(fitting), windows([file for file in files if file not in fitting])
    shares = least_squares(
        lambda shares: misses(fitted, predicted(fitted, shares))[0].ravel(),
        np.ones(len(_START)),
        bounds=(0.05, 5),
        diff_step=0.01,
        loss="soft_l1",
        max_nfev=8,
    ).x
    print(
        f"Fitted on {len(fitting)} flights:",
        dict(zip(_START, shares.round(2).tolist(), strict=True)),
    )
    print(f"Tested on {len(files) - len(fitting)} others, in {len(tested)} stretches.\n")
    start, t_s = tested[:, _BEFORE, None], np.arange(1, _AHEAD + 1)[:, None] / _HZ
    velocity = start[..., 3:6] + 0 * t_s
    steady = np.concatenate([start[..., :3] + velocity * t_s, velocity], 2)
    print("| RMS error | Acceleration, m/s² | Position after 0.5 s, cm |\n|---|---|---|")
    for name, path in (("The model", predicted(tested, shares)), ("Constant velocity", steady)):
        mps2, m = (np.sqrt((miss**2).sum(-1).mean()) for miss in misses(tested, path))
        print(f"| {name} | {mps2:.2f} | {100 * m:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
