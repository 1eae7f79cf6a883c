"""What the bench measures on a connected drone."""

import math
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from firmware_bridge.bench.board import Board
from firmware_bridge.bench.motors.spin import MotorResult, Operator, run_motor_test
from harness.core.betaflight import Tune
from harness.core.errors import RigError
from harness.core.flights import Trace
from harness.jobs.bench.parameters import compare_parameters, compare_tune
from harness.scenario.bench import Bench

if TYPE_CHECKING:
    from firmware_bridge.bench.shadow import Shadow

ROUND_TRIPS = 25
MIN_GYRO_SAMPLES = 10
FRESH_PCT = 95


@dataclass
class Measurement:
    """What to measure, and then what was measured, however far `run` got."""

    bench: Bench
    operator: Operator
    parameters: str | None  # the file that `expected` was read from
    expected: dict[str, str] | Tune | None
    shadow: "Shadow | None"
    motor_test: bool
    metrics: dict[str, float] = field(default_factory=dict)
    details: dict[str, object] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)

    def run(self, board: Board) -> None:
        self.details |= {"firmware": board.firmware, "version": board.version}
        self.operator.tell(f"Found {board.firmware} {board.version}. Keep it still.")
        try:
            self._measure_latency(board)
            self._measure_gyro(board)
            self._measure_health(board)
            if self.expected is not None:
                self._compare(board, self.expected)
            self.metrics["link_loss_pct"] = board.loss_pct()
            board.require_disarmed()
            if self.motor_test:
                self._test_motors(board)
        finally:
            self.details |= board.facts
            with suppress(RigError):  # the link may be why we are here
                board.restore()

    def _measure_latency(self, board: Board) -> None:
        trips_ms: list[float] = []
        for asked in range(1, ROUND_TRIPS + 1):
            if (trip_s := board.round_trip_s()) is not None:
                trips_ms.append(1000 * trip_s)
            elif asked >= 6 and not trips_ms:
                return
        self.metrics["link_latency_ms"] = float(np.median(trips_ms))
        self.metrics["link_latency_worst_ms"] = max(trips_ms)

    def _measure_gyro(self, board: Board) -> None:
        seconds, shadow = self.bench.listen_s, self.shadow
        rows: list[tuple[float, ...]] = []

        def take(t_s: float, gyro_dps: tuple[float, float, float]) -> None:
            rows.append((time.perf_counter(), t_s, *gyro_dps))
            if shadow is not None:
                shadow.take(t_s, gyro_dps)

        hz = max(self.bench.gyro_hz, shadow.policy.loop_hz if shadow else 0)
        self.details["rates_hz"] = board.watch_gyro(seconds, hz, take)
        achieved = self.metrics["gyro_hz"] = len(rows) / seconds
        if shadow is not None:
            self.metrics |= shadow.metrics(seconds)
            if 100 * achieved < FRESH_PCT * shadow.policy.loop_hz:
                self.warnings.append(
                    f"The gyro arrives at {achieved:.0f} Hz, slower than the "
                    f"{shadow.policy.loop_hz:g} Hz that the policy needs, so it reused samples."
                )
        if len(rows) < MIN_GYRO_SAMPLES:
            return
        table = np.array(rows)
        gyro_dps = table[:, 2:]
        at_rest = {"noise_dps": gyro_dps.std(0, ddof=1), "bias_dps": gyro_dps.mean(0)}
        self.details["gyro"] = at_rest
        gaps_s = np.diff(table[:, 0])
        # A gyro that stops for good, or starts late, leaves no gap between two samples.
        at_the_ends_s = seconds - gaps_s.sum() - np.median(gaps_s)
        self.metrics["gyro_gap_ms"] = 1000 * max(gaps_s.max(), at_the_ends_s)
        self.metrics["gyro_least_noise_dps"] = at_rest["noise_dps"].min()
        for name, per_axis in at_rest.items():
            self.metrics[f"gyro_{name}"] = np.abs(per_axis).max()
        signals = {"gyro_dps": gyro_dps} | ({"motors": np.array(shadow.motors)} if shadow else {})
        self.traces.append(Trace(table[:, 1] - table[0, 1], signals, "at rest"))

    def _measure_health(self, board: Board) -> None:
        health = board.health()
        self.details["blockers"] = health.blockers
        self.metrics |= {
            "battery_v": health.battery_v,
            "battery_pct": health.battery_pct,
            "arming_blockers": math.nan if health.blockers is None else len(health.blockers),
        }

    def _compare(self, board: Board, expected: dict[str, str] | Tune) -> None:
        if isinstance(expected, Tune) != (board.firmware == "betaflight"):
            kind = "a Betaflight tune" if isinstance(expected, Tune) else "a parameter file"
            raise RigError(f"{self.parameters} is {kind}, but the vehicle runs {board.firmware}")
        actual = board.parameters()
        if isinstance(expected, Tune):
            comparison = compare_tune(expected, board.version, actual)
        else:
            comparison = compare_parameters(expected, actual)
        # Only their number: some parameters are positions, and records get shared.
        read = {"file": self.parameters, "read": len(actual)}
        self.details["parameters"] = read | asdict(comparison)
        self.metrics["parameters_different"] = len(comparison.different)
        self.metrics["parameters_unread"] = len(comparison.unread)

    def _test_motors(self, board: Board) -> None:
        test, results = self.bench.motor_test, []
        motors = board.motors()
        self.details["motors"] = []
        for result in run_motor_test(motors, self.operator, test.throttle_pct / 100, test.seconds):
            results.append(result)
            self.details["motors"] = [asdict(each) for each in results]
        if len(results) == len(motors.layout):
            self.metrics |= _motor_metrics(results)
        if results and all(math.isnan(result.rpm) for result in results):
            self.warnings.append("There was no RPM telemetry, so motor response was not measured.")


def _motor_metrics(results: list[MotorResult]) -> dict[str, float]:
    """An unanswered question, or a motor without telemetry, leaves its metric unmeasured."""
    metrics: dict[str, float] = {}
    if all(result.seen_place is not None for result in results):
        metrics["motors_in_order"] = sum(r.seen_place == r.expected.place for r in results)
        metrics["motors_right_way"] = sum(r.seen_spin == r.expected.spin for r in results)
    rpm = np.array([result.rpm for result in results])
    if not np.isnan(rpm).any():
        metrics["motors_responding"] = len({result.esc for result in results} - {None})
        if rpm.all():
            metrics["motor_rpm_spread_pct"] = 100 * np.ptp(rpm) / rpm.mean()
    return metrics
