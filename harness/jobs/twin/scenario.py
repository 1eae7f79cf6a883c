"""The scenario that flies a twin as its log was flown."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from harness.core.csv_file import write_columns
from harness.core.files import write_whole
from harness.core.flights import Trace
from harness.jobs.twin.airframe import between, rounded
from harness.jobs.twin.probe import Probe
from harness.jobs.twin.source import SETTLE_MS, Source
from harness.logs.airborne import sample_s
from harness.logs.score import NOISE_ABOVE_HZ, noise_dps
from harness.logs.sticks import STICK_COLUMNS
from harness.logs.twin.flight import HZ
from harness.scenario.common import FORMAT, MIN_GATED_EPISODES

CONTROLLER = "flown"
AIRFRAME_FILE, SCENARIO_FILE = "airframe.yaml", "scenario.yaml"
TUNE_FILE, STICKS_FILE = "flown.txt", "sticks.csv"

# Where the unfiltered gyro was not logged. Four aircraft that did log it had 2 to 15 deg/s.
_USUAL_VIBRATION_DPS = (2.0, 10.0)
_USUAL_WHITE_DPS = (0.3, 1.5)
_WHITE_ABOVE = (1 - 2 * NOISE_ABOVE_HZ / HZ) ** 0.5  # the share of white noise's RMS that counts


def write_inputs(source: Source, probe: Probe, folder: Path) -> None:
    """The tune and the sticks. The scenario needs nothing else of the log, nor its positions."""
    comment = "The tune that the log was flown with, for the twin. Do not paste it into a board."
    write_whole(folder / TUNE_FILE, source.tune.text(comment))
    fitted = source.fitted
    gain = probe.throttle / max(float(np.median(fitted["throttle"][fitted.valid])), 0.01)
    throttle = np.clip(gain * source.whole["throttle"], 0, 1)
    rows = np.column_stack([np.arange(len(throttle)) / HZ, source.sticks(), throttle]).round(4)
    every = 2 if source.link_hz <= 250 else 1
    write_columns(folder / STICKS_FILE, dict(zip(STICK_COLUMNS, rows[::every].T, strict=True)))


def twin_scenario(name: str, source: Source, probe: Probe) -> dict[str, Any]:
    """A scenario file's content, in which `run` scores the held-out time."""
    curve = source.rates
    white, vibration = _noise(source, probe)
    return {
        "format": FORMAT,
        "name": name,
        "task": "rate_tracking",
        "airframe": f"./{AIRFRAME_FILE}",
        "maneuver": {
            "kind": "sticks",
            "path": STICKS_FILE,
            "from_s": (source.split - SETTLE_MS) / HZ,
        },
        "rates": {
            "type": curve.rates_type,
            "rc_rate": list(curve.rc_rate),
            "srate": list(curve.srate),
            "expo": list(curve.expo),
            "limit_dps": list(curve.rate_limit),
        },
        "link_hz": source.link_hz,
        "latency_ms": 0,  # the airframe's delay includes it
        "settle_s": SETTLE_MS / HZ,
        "noise": {"gyro_dps": white},
        "faults": {"vibration": {"gyro_dps": vibration}},
        "episodes": MIN_GATED_EPISODES,
        "controllers": {CONTROLLER: {"betaflight": f"./{TUNE_FILE}"}},
        "gates": [],
    }


def write_yaml(path: Path, comment: str, data: dict[str, Any]) -> None:
    text = yaml.safe_dump(
        data, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )
    write_whole(path, "".join(f"# {line}\n" for line in comment.splitlines()) + text)


def _noise(source: Source, probe: Probe) -> tuple[Any, Any]:
    """White noise that leaves as much after the tune's filters as the log has, and vibration."""
    rows = source.logged(0, source.split)
    signals = {name: values[rows] for name, values in source.trace.signals.items()}
    trace = Trace(source.trace.t_s[rows], signals)
    filtered, raw = noise_dps(trace, "rate_dps"), noise_dps(trace, "gyro_dps")
    if np.isnan(filtered).any():
        return between(*_USUAL_WHITE_DPS), between(0, _USUAL_VIBRATION_DPS[0])
    if np.array_equal(signals["rate_dps"], np.rint(signals["rate_dps"])):
        rounding = (1 - 2 * NOISE_ABOVE_HZ * sample_s(trace.t_s)) / 12
        filtered = np.sqrt(np.maximum(filtered**2 - rounding, 0))
    white = np.fmin(filtered / probe.noise_gain, raw / _WHITE_ABOVE)
    if not np.isnan(raw).any():
        return rounded(white), rounded(np.sqrt(np.maximum(raw**2 - (_WHITE_ABOVE * white) ** 2, 0)))
    settings = source.tune.settings
    hidden = settings.on("dshot_bidir") and settings["rpm_filter_harmonics"] > 0
    return rounded(white), between(*_USUAL_VIBRATION_DPS) if hidden else between(0, white.mean())
