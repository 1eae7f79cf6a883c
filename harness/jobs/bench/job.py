"""Check a connected drone against a bench file."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from firmware_bridge.bench.detect import detect
from firmware_bridge.bench.motors.spin import Operator
from firmware_bridge.mavlink.link import Link, open_port
from firmware_bridge.ports.port import Port, serial_ports
from harness.core.betaflight import Tune
from harness.core.errors import InputError, RigError
from harness.core.files import new_output_folder
from harness.core.flights import Flights
from harness.core.shipped import locate
from harness.jobs.bench.measure import FRESH_PCT, Measurement
from harness.jobs.bench.parameters import read_expected
from harness.jobs.publish import publish
from harness.judge.record import Provenance, Record, build_record
from harness.scenario.bench import BENCH_METRICS, VEHICLE, Bench, BenchGate
from harness.scenario.fields import plain
from harness.scenario.reading import read_model

if TYPE_CHECKING:
    from firmware_bridge.bench.shadow import Shadow

TLOG = "link.tlog"
SITL = "sitl:"  # before the path of a Betaflight build, as a link


@dataclass(frozen=True)
class BenchRequest:
    link: str
    baud: int | None = None
    bench: str = "desk"
    parameters: str | None = None  # these two replace the bench file's
    policy: str | None = None
    loop_hz: float | None = None
    motor_test: bool = False
    props_off: bool = False
    speak_first: bool = False
    key: bytes | None = None
    full_tlog: bool = False


def run_bench(
    request: BenchRequest, operator: Operator, out: Path | None = None
) -> tuple[Record, Path]:
    """Measure, judge and write the reports. If it is interrupted, they hold what was measured."""
    if request.motor_test and not request.props_off:
        raise InputError("a motor test spins the motors: remove the propellers and add --props-off")
    path = locate("bench", request.bench)
    check = _plan(request, path, operator)
    name = check.bench.name or path.stem
    port = _open(request)
    check.details["link"] = str(port.address)
    try:
        folder = new_output_folder(out, f"bench-{name}")
    except InputError:
        port.close()
        raise
    # PX4 may leave its USB port silent until it is spoken to, but names itself in the descriptor.
    is_px4 = port.address.scheme == "serial" and "PX4" in serial_ports().get(
        str(Path(port.address.host).resolve()), ""
    )
    error, interrupted = None, False
    with Link(port, key=request.key, tlog=folder / TLOG, full_tlog=request.full_tlog) as link:
        try:
            check.run(detect(link, request.speak_first or is_px4))
        except RigError as failure:
            error = str(failure)
        except KeyboardInterrupt:
            error, interrupted = "interrupted", True
    if not (folder / TLOG).stat().st_size:
        (folder / TLOG).unlink()
    record = _record(name, check, error)
    publish(record, folder)
    if interrupted:
        operator.tell(f"Interrupted. What was measured is in {folder}")
        raise KeyboardInterrupt
    return record, folder


def _open(request: BenchRequest) -> Port:
    if not request.link.startswith(SITL):
        return open_port(request.link, request.baud)
    from harness.controllers.sitl.port import SitlPort

    return SitlPort(Path(request.link.removeprefix(SITL)))


def _plan(request: BenchRequest, path: Path, operator: Operator) -> Measurement:
    """Every file is read before the link is opened."""
    bench = read_model(path, Bench)
    parameters, expected, shadow = request.parameters or bench.parameters, None, None
    if parameters:
        expected = read_expected(parameters, Path() if request.parameters else path.parent)
    if policy := request.policy or bench.policy:
        base = Path() if request.policy else path.parent
        shadow = _shadow(locate("policy", policy, base), request.loop_hz)
    elif request.loop_hz is not None:
        raise InputError("--loop-hz is the rate of a policy in shadow; name one with --policy")
    return Measurement(bench, operator, parameters, expected, shadow, request.motor_test)


def _gates(check: Measurement) -> list[BenchGate]:
    """The file's, and one for each optional part that ran and that the file does not limit."""
    limits: dict[str, dict[str, float]] = {}
    if check.expected is not None:
        limits["parameters_different"] = {"max": 0}
    if isinstance(check.expected, Tune):
        limits["parameters_unread"] = {"max": 0}
    if check.shadow is not None:
        limits["shadow_fresh_pct"] = {"min": FRESH_PCT}
        limits["shadow_invalid_pct"] = {"max": 0}
        limits["shadow_step_p99_ms"] = {"max": 1000 / check.shadow.policy.loop_hz}
    if check.motor_test:
        limits["motors_in_order"] = limits["motors_right_way"] = {"min": 4}
        if check.bench.motor_test.rpm_telemetry:
            limits["motors_responding"] = {"min": 4}
    stated = {gate.metric for gate in check.bench.gates}
    return check.bench.gates + [
        BenchGate.model_validate({"metric": metric, **limit})
        for metric, limit in limits.items()
        if metric not in stated
    ]


def _record(name: str, check: Measurement, error: str | None) -> Record:
    flights = Flights(
        {metric: np.array([value], float) for metric, value in check.metrics.items()},
        np.array([False]),
        check.traces,
        {"warnings": check.warnings},
    )
    provenance: Provenance = {
        "rig": "bench",
        "versions": {package: version(package) for package in ("quad-harness", "pymavlink")},
        "policies": {"shadow": check.shadow.policy.file.sha256} if check.shadow else {},
    }
    return build_record(
        name,
        "bench",
        {VEHICLE: flights},
        _gates(check),
        scenario=plain(check.bench),
        provenance=provenance,
        metrics=BENCH_METRICS,
        details=check.details,
        error=error,
    )


def _shadow(path: Path, loop_hz: float | None) -> "Shadow":
    from firmware_bridge.bench.shadow import Shadow
    from firmware_bridge.policy.file import RATE_INPUTS
    from firmware_bridge.runtimes.runtime import load_policy

    policy = load_policy(path, loop_hz=loop_hz)
    if not set(RATE_INPUTS) <= policy.file.inputs.keys():
        raise InputError(f"{path}: only a rate policy can run in shadow")
    return Shadow(policy)
