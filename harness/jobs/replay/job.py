"""Feed recorded sticks and gyro to a controller, open loop, and write what it computes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.controllers.base import load_controller
from harness.controllers.betaflight.configure import throttle_curve
from harness.controllers.betaflight.playback import COLUMNS, play, read_sticks
from harness.controllers.betaflight.rc import LOWEST_CHANNEL_US
from harness.core.arrays import Array, Floats32
from harness.core.betaflight import Settings, load_tune
from harness.core.betaflight.settings import AXES
from harness.core.betaflight.unmodelled import LAYOUT
from harness.core.csv_file import write_columns
from harness.core.errors import InputError, suggest
from harness.core.flights import Trace
from harness.core.rates import STICK_US
from harness.core.shipped import locate
from harness.jobs.replay.inputs import (
    CHANNELS,
    COUNTS,
    DPS_PER_COUNT,
    RPM,
    Recording,
    from_log,
    read_trace,
)
from harness.logs.blackbox.header import header_loop_hz, header_rates
from harness.logs.blackbox.tune import flown_tune
from harness.logs.log import Log
from harness.logs.read import is_log, pick_flight, pick_log, read_log, require_sticks
from harness.scenario.common import Scenario

if TYPE_CHECKING:
    from firmware_bridge.policy.file import PolicyFile

_NO_GYRO_FILTERS = {
    **dict.fromkeys(["gyro_lpf1_static_hz", "gyro_lpf1_dyn_min_hz", "gyro_lpf2_static_hz"], 0),
    **dict.fromkeys(["gyro_notch1_hz", "gyro_notch2_hz", "dyn_notch_count"], 0),
    "dshot_bidir": "OFF",
}
_OF_STICKS = ("sticks", "off_curve")
Signals = dict[str, Floats32]
_POLICY_INPUTS = ("setpoint_dps", "gyro_dps", "throttle", "state")


@dataclass(frozen=True)
class Replay:
    recording: Recording
    loop_hz: float
    outputs: dict[str, Array]  # by column, one value for each row of the recording
    notes: list[str]

    def write(self, path: Path) -> None:
        """Inputs, then outputs, so that the file can be replayed in turn."""
        r = self.recording
        columns = {
            "t_us": r.t_us,
            "rc_frame": r.frame,
            **dict(zip(CHANNELS, r.channels_us.T, strict=True)),
            **dict(zip(COUNTS, r.gyro_dps.T / DPS_PER_COUNT, strict=True)),
            **({} if r.rpm is None else dict(zip(RPM, r.rpm.T, strict=True))),
            **self.outputs,
        }
        try:
            write_columns(path, columns)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None


def replay_betaflight(path: Path, reference: str, flight: int | None = None) -> Replay:
    """`reference` is `defaults`, a tune, or the log itself for the tune in its header."""
    logged = _logged(path, flight)
    own = logged and Path(reference).exists() and Path(reference).samefile(path)
    if logged and own:
        require_sticks(path, *logged)
        try:
            tune = flown_tune(*logged)
            if unknown := _why_rates_are_unknown(logged[0]):
                raise InputError(f"{unknown}; give its `diff all` with --betaflight")
        except InputError as error:
            raise InputError(f"{path}: log {logged[0].index}: {error}") from None
    else:
        tune = load_tune(reference)
    # The motor columns are the mixer's outputs, so their reordering does not matter here.
    for name in ("mixer", "feature_3d"):
        if (value := tune.others.get(name, LAYOUT[name])) != LAYOUT[name]:
            raise InputError(
                f"{reference}: it has {name} = {value}, but only a quad X with motors that turn "
                "one way can be replayed"
            )
    settings, notes = tune.settings, list(tune.facts()["warnings"])
    if own and (unstated := [name for name in tune.values if name not in tune.stated]):
        notes.append(f"its header does not state these, taken at default: {', '.join(unstated)}")
    if logged:
        settings = settings.changed({"pid_process_denom": 1})
        recording = from_log(path, *logged, settings, settings.rate_curve(), None)
    else:
        recording = read_trace(path)
    loop_hz = recording.sample_hz / settings["pid_process_denom"]
    settings = settings.at_loop_rate(header_loop_hz(logged[0].header) if logged else loop_hz)
    if recording.gyro_is_filtered:
        settings = settings.changed(_NO_GYRO_FILTERS)
        notes.append("only the filtered gyro was logged, so the tune's gyro filters are off")
    if recording.rpm is None and settings.reads_rpm:
        settings = settings.changed({"dshot_bidir": "OFF"})
        notes.append("no rotor speeds were recorded, so the RPM filter and dynamic idle are off")
    outputs = play(
        settings,
        gyro_hz=recording.sample_hz,
        link_hz=recording.link_hz,
        frame=recording.frame,
        channels_us=recording.channels_us,
        gyro_dps=recording.gyro_dps,
        rpm=np.zeros((len(recording.frame), 4)) if recording.rpm is None else recording.rpm,
        phase=-recording.first_filter_row,
    )
    columns = dict(zip(COLUMNS, outputs.T, strict=True))
    return Replay(recording, loop_hz, columns, notes + recording.notes)


def replay_policy(path: Path, reference: str, flight: int | None = None) -> Replay:
    from firmware_bridge.policy.file import open_policy

    policy = open_policy(locate("policy", reference))
    if policy.inputs.keys() != set(_POLICY_INPUTS):
        raise InputError(
            f"{policy.path}: replay gives a policy {', '.join(_POLICY_INPUTS)}, but this "
            f"{policy.task} policy takes {', '.join(policy.inputs)}"
        )
    return _replay_law(
        path, flight, policy.loop_hz, _POLICY_INPUTS[:3], partial(_play_policy, policy)
    )


def replay_controller(
    path: Path, scenario: Scenario, name: str | None, flight: int | None = None
) -> Replay:
    """One of a scenario's controllers, with its `params`, for that scenario's propellers."""
    able = [each for each, spec in scenario.controllers.items() if spec.any_task and spec.loads]
    if name is None and len(able) != 1:
        raise InputError(f"say which with --controller: {' or '.join(able) or 'none can'}")
    if (name := name or able[0]) not in able:
        raise InputError(f"--controller: no Python, C or policy '{name}'; {suggest(name, able)}")
    loaded = load_controller(scenario, name)
    return _replay_law(path, flight, loaded.loop_hz, loaded.inputs, loaded.play)


def _replay_law(
    path: Path,
    flight: int | None,
    own_hz: float | None,
    inputs: Sequence[str],
    play_law: Callable[[Signals], Signals],
) -> Replay:
    """The setpoint is a log's own, and a trace's sticks go through the default rates."""
    settings, logged = Settings(), _logged(path, flight)
    rates = None
    if logged:
        log, trace = logged
        require_sticks(path, log, trace)
        if (unknown := _why_rates_are_unknown(log)) and "setpoint_dps" not in trace.signals:
            raise InputError(f"{path}: log {log.index} has no setpoint, and {unknown}")
        if unknown:  # the sticks then say nothing of what was asked for
            signals = {name: each for name, each in trace.signals.items() if name not in _OF_STICKS}
            logged = log, replace(trace, signals=signals)
        rates = None if unknown else header_rates(log.header)
        curve = rates or settings.rate_curve()
        recording = from_log(path, *logged, settings, curve, own_hz)
    else:
        recording = read_trace(path)
    loop_hz = own_hz or recording.sample_hz
    every = round(recording.sample_hz / loop_hz)
    if abs(every * loop_hz / recording.sample_hz - 1) > 0.01:
        raise InputError(
            f"{path}: {recording.sample_hz:g} Hz is not a multiple of the loop's {loop_hz:g} Hz"
        )
    sticks_us, setpoint_dps = read_sticks(settings, recording.channels_us[:, :3])
    if rates:
        setpoint_dps = rates.setpoint_dps(sticks_us / STICK_US)
    if (logged_dps := recording.setpoint_dps) is not None:
        setpoint_dps = np.where(np.isnan(logged_dps), setpoint_dps, logged_dps)
    channel = np.minimum(recording.channels_us[:, 3], 2000).astype(int)
    command = throttle_curve(settings)[channel - LOWEST_CHANNEL_US]

    rows = len(command)
    sensed = {
        "setpoint_dps": setpoint_dps,
        "gyro_dps": recording.gyro_dps,
        "throttle": command[:, None] / 1000 - 1,
        **({} if recording.rpm is None else {"rotor_rpm": recording.rpm}),
    }
    if missing := [name for name in inputs if name not in sensed]:
        raise InputError(f"{path} has no {' or '.join(missing)}, which this controller takes")
    results = play_law({name: sensed[name][::every].astype(np.float32) for name in inputs})
    held = {
        name: each.astype(np.float64)[np.arange(rows) // every] for name, each in results.items()
    }
    motors_us = 1000 + 1000 * held.pop("motors")
    outputs = {
        "pid_ran": np.arange(rows) % every == 0,
        **{f"setpoint_{axis}": setpoint_dps[:, a] for a, axis in enumerate(AXES)},
        "throttle_cmd": command,
        **{f"motor_{m + 1}": motors_us[:, m] for m in range(4)},
        **{f"policy.{name}.{i}": each for name in held for i, each in enumerate(held[name].T)},
    }
    return Replay(recording, loop_hz, outputs, recording.notes)


def _play_policy(policy: "PolicyFile", inputs: Signals) -> Signals:
    """The motors [T, 4] for each row of setpoint, gyro and throttle.

    One tick is so little work that making its tensors would take a third of the time. They are
    bound once to these two buffers instead.
    """
    given, answer = (np.zeros(width + policy.inputs["state"], np.float32) for width in (7, 4))
    binding = policy.session.io_binding()
    for bind, names, parts in (
        (binding.bind_input, _POLICY_INPUTS, np.split(given, [3, 6, 7])),
        (binding.bind_output, ("motors", "next_state"), np.split(answer, [4])),
    ):
        for name, part in zip(names, parts, strict=True):
            bind(name, "cpu", 0, np.float32, (1, len(part)), part.ctypes.data)
    now, state, command, next_state = given[:7], given[7:], answer[:4], answer[4:]
    sensed = np.hstack(list(inputs.values()))
    motors = np.empty((len(sensed), 4), np.float32)
    for tick, row in enumerate(sensed):
        now[:] = row
        policy.session.run_with_iobinding(binding)
        motors[tick], state[:] = command, next_state
    return {"motors": motors}


def _why_rates_are_unknown(log: Log) -> str:
    """Empty if the header's rate curve is the one that flew."""
    causes = [log.notes.get(key) for key in ("header_damaged", "other_rates", "rates_unknown")]
    absent = "" if header_rates(log.header) else "its header does not state its rates"
    return next(filter(None, causes), absent)


def _logged(path: Path, flight: int | None) -> tuple[Log, Trace] | None:
    """The log to replay, whole, or None if the file is a trace."""
    if not is_log(path):
        if flight is not None:
            raise InputError(f"{path} is a trace, and --flight chooses among a file's logs")
        return None
    logs = read_log(path)
    if flight is None and len(logs) > 1:
        return pick_flight(path, logs, None)[:2]
    return pick_log(path, logs, 1 if flight is None else flight)
