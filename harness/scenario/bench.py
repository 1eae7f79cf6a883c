"""A bench file: what to measure on a connected drone, and the limits."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from firmware_bridge.bench.motors.spin import MAX_SPIN_S, MAX_THROTTLE
from harness.core.errors import suggest
from harness.core.metrics import Metric
from harness.scenario.common import FORMAT, MAX_NAME, Format, Gate
from harness.scenario.fields import KeyProblem, Section, Within

VEHICLE = "vehicle"  # where a scenario's record has its controllers

# A bench check is one episode, judged by its value.
BENCH_METRICS = (
    Metric("link_latency_ms", "median time from a request to its answer"),
    Metric("link_latency_worst_ms", "the longest such round trip"),
    Metric("link_loss_pct", "MAVLink frames missing from the sequence, or MSP requests unanswered"),
    Metric("gyro_hz", "distinct gyro samples that arrived in a second", "higher"),
    Metric("gyro_gap_ms", "longest time without one"),
    Metric("gyro_noise_dps", "standard deviation at rest, on the worst axis"),
    Metric("gyro_least_noise_dps", "the same on the quietest axis; 0 if one is stuck", "higher"),
    Metric("gyro_bias_dps", "mean at rest, on the worst axis, after the firmware's calibration"),
    Metric("battery_v", "battery voltage", "higher"),
    Metric("battery_pct", "charge left, by the firmware's estimate (not Betaflight)", "higher"),
    Metric("arming_blockers", "reasons that the vehicle gives for not being able to arm"),
    Metric("parameters_different", "values in the file that the vehicle lacks or has otherwise"),
    Metric("parameters_unread", "changes in a Betaflight tune that MSP cannot read back"),
    Metric("shadow_fresh_pct", "policy ticks that had a new gyro sample", "higher"),
    Metric("shadow_invalid_pct", "policy ticks with a motor command not within 0 to 1"),
    Metric(
        "shadow_step_p99_ms", "99th percentile of the policy's time for a tick, on this computer"
    ),
    Metric("motors_in_order", "motors that the operator saw turn in the right place", "higher"),
    Metric("motors_right_way", "motors that the operator saw turn the right way", "higher"),
    Metric("motors_responding", "motors for which one ESC, its own, reported turning", "higher"),
    Metric("motor_rpm_spread_pct", "fastest minus slowest motor, as a share of their mean"),
)


class BenchGate(Gate):
    """A limit on one metric of the vehicle."""

    controller: Literal["vehicle"] = "vehicle"
    relative_to: None = None
    stat: Literal["mean"] = "mean"

    @model_validator(mode="after")
    def _known_metric(self) -> "BenchGate":
        if self.metric not in (metrics := [metric.name for metric in BENCH_METRICS]):
            raise KeyProblem(("metric",), f"unknown name; {suggest(self.metric, metrics)}")
        return self


class MotorTest(Section):
    """How the motor test runs. Only the command line can ask for one."""

    throttle_pct: Annotated[float, Within(2, 100 * MAX_THROTTLE)] = 8
    seconds: Annotated[float, Within(0.5, MAX_SPIN_S)] = 2
    """For each motor."""
    rpm_telemetry: bool = True
    """False if the ESCs report no speed; their response is then not gated."""


class Bench(Section):
    format: Format = FORMAT
    name: Annotated[str | None, Field(min_length=1, max_length=MAX_NAME)] = None
    """Default: the file's name."""
    description: str = ""
    listen_s: Annotated[float, Within(0.5, 600)] = 5
    """How long the gyro is watched."""
    gyro_hz: Annotated[float, Within(10, 2000)] = 250
    """The gyro rate to ask for. A policy asks for its own, if that is higher."""
    parameters: str | None = None
    """A parameter file or a Betaflight tune to compare with."""
    policy: str | None = None
    """A rate policy to run in shadow."""
    motor_test: MotorTest = Field(default_factory=MotorTest)
    gates: list[BenchGate]
