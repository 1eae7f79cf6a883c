"""The scenario that flies a twin as its log was flown."""

from pathlib import Path

import numpy as np
import yaml

from harness.controllers.betaflight.configure import throttle_curve
from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.betaflight.rc import LOWEST_CHANNEL_US
from harness.core.arrays import Array, Floats
from harness.core.compiled import LANES
from harness.core.csv_file import write_columns
from harness.core.files import write_whole
from harness.core.inputs import RateInputs
from harness.jobs.twin.airframe import between, each_rounded
from harness.jobs.twin.model import Twin
from harness.jobs.twin.source import Source
from harness.logs.sticks import STICK_COLUMNS
from harness.logs.twin.flight import HZ
from harness.scenario.common import FORMAT, MIN_GATED_EPISODES

CONTROLLER = "flown"
AIRFRAME_FILE, SCENARIO_FILE = "airframe.yaml", "scenario.yaml"
TUNE_FILE, STICKS_FILE = "flown.txt", "sticks.csv"

# Where the unfiltered gyro was not logged. Four aircraft that did log it had 2 to 15 deg/s.
_USUAL_VIBRATION_DPS = (2.0, 10.0)
_TRAINING_SHARE = 2 / 3
_SETTLE_MS = 1000  # a scenario's default `settle_s`
_LEAST_MOVE_DPS = 20.0
_FLYING_RPM = 30_000  # any speed at which dynamic idle leaves the motors alone


def four_sticks(source: Source, link_hz: float) -> Floats:
    """Roll, pitch, yaw and throttle [T, 4], which give the model the logged setpoint and thrust.

    A log's throttle has been through the tune's curve, and its motors through a limit and sag
    compensation that the header does not fully describe.
    """

    def zeros(*shape: int) -> Array:
        return np.zeros((LANES, *shape), np.float32)

    settings, flight = source.tune.settings, source.flight
    sticks = np.linspace(0, 1, LANES, dtype=np.float32)
    rpm, links_hz = zeros(4) + _FLYING_RPM, zeros() + np.float32(link_hz)
    inputs = RateInputs(zeros(3), zeros(3), sticks[:, None], zeros(3), zeros() + 1, rpm, links_hz)
    controller = BetaflightController(settings, HZ, source.rates)
    controller.reset(inputs)
    motors = controller.step(inputs).mean(axis=1)
    channels = settings["min_check"] + sticks * (2000 - settings["min_check"])
    curve = throttle_curve(settings)[channels.astype(int) - LOWEST_CHANNEL_US] / 1000 - 1
    # With more throttle, airmode has less need to raise the motors.
    throttle = flight["throttle"]
    lifting = flight.valid & (throttle >= np.median(throttle[flight.valid]))
    needed = np.interp(np.median(flight["motors"][lifting].mean(axis=1)), motors, curve)
    gain = needed / max(float(np.median(throttle[lifting])), 0.01)
    return np.column_stack([source.sticks(link_hz), np.interp(gain * throttle, curve, sticks)])


def write_sticks(path: Path, sticks: Floats, link_hz: float) -> None:
    """`sticks` has a row for each millisecond."""
    rows = np.column_stack([np.arange(len(sticks)) / HZ, sticks]).round(4)
    every = 2 if link_hz <= 250 else 1
    write_columns(path, dict(zip(STICK_COLUMNS, rows[::every].T, strict=True)))


def twin_scenario(twin: Twin, source: Source) -> dict[str, object]:
    """A scenario file's content, but for its name and maneuver."""
    curve, dynamics = source.rates, twin.dynamics
    # Rotor speed rises less than in proportion to the voltage, and so it falls less.
    speed_a_volt = 0.5 * dynamics.rotor.rpm_a_command(0.5) / dynamics.rotor.settled_rpm(0.5)
    faults: dict[str, object] = {}
    if any(vibration_dps := _vibration_dps(twin, source)):
        faults["vibration"] = {"gyro_dps": vibration_dps}
    if sag_pct := round(float(100 * dynamics.battery.sag * speed_a_volt), 1):
        faults["battery"] = {"sag_pct": sag_pct}
    loop = {"loop_hz": twin.loop_hz} if twin.loop_hz != HZ else {}
    return {
        "format": FORMAT,
        "task": "rate_tracking",
        "airframe": f"./{AIRFRAME_FILE}",
        "rates": {
            "type": curve.rates_type,
            "rc_rate": list(curve.rc_rate),
            "srate": list(curve.srate),
            "expo": list(curve.expo),
            "limit_dps": list(curve.rate_limit),
        },
        "link_hz": source.link_hz,
        "latency_ms": 0,  # the airframe's delay includes it
        "faults": faults,
        "episodes": MIN_GATED_EPISODES,
        "controllers": {CONTROLLER: {"betaflight": f"./{TUNE_FILE}", **loop}},
        "gates": [],
    }


def twin_maneuver(source: Source) -> dict[str, object]:
    """The log's sticks, of which `run` scores the last third and `tune` and `train` get the rest.

    If one of those parts leaves out an axis, as in a chirp, the synthetic pilot flies instead.
    """
    setpoint = source.flight["setpoint_dps"]
    split = int(_TRAINING_SHARE * len(setpoint))
    if min(np.ptp(part, axis=0).min() for part in np.split(setpoint, [split])) < _LEAST_MOVE_DPS:
        return {"kind": "pilot"}
    return {"kind": "sticks", "path": STICKS_FILE, "from_s": (split - _SETTLE_MS) / HZ}


def write_tune(source: Source, folder: Path) -> None:
    comment = "The tune that the log was flown with, as the model needs it. Paste it into no board."
    write_whole(folder / TUNE_FILE, source.tune.text(comment))


def write_yaml(path: Path, comment: str, data: dict[str, object]) -> None:
    text = yaml.safe_dump(
        data, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )
    write_whole(path, "".join(f"# {line}\n" for line in comment.splitlines()) + text)


def _vibration_dps(twin: Twin, source: Source) -> list[object]:
    """The rotors' own lines: what the frame's noise leaves of the unfiltered gyro's."""
    noise, settings = twin.noise, source.tune.settings
    if noise.total_dps is not None:
        left = noise.total_dps**2 - noise.broadband_dps**2 - noise.resonance_dps**2
        return [*each_rounded(np.sqrt(np.maximum(left, 0)))]
    hidden = settings.on("dshot_bidir") and settings["rpm_filter_harmonics"] > 0
    return [between(*_USUAL_VIBRATION_DPS) if hidden else 0.0] * 3
