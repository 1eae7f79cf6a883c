"""A bench file: what to measure on a connected drone, and the limits."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from firmware_bridge.bench.motors.spin import MAX_SPIN_S, MAX_THROTTLE
from harness.core.errors import suggest
from harness.core.metrics import catalogue
from harness.scenario.common import FORMAT, MAX_NAME, Format, Gate
from harness.scenario.fields import KeyProblem, Section, Within

VEHICLE = "vehicle"  # where a scenario's record has its controllers


class BenchGate(Gate):
    """A limit on one metric of the vehicle."""

    controller: Literal["vehicle"] = "vehicle"
    relative_to: None = None
    stat: Literal["mean"] = "mean"

    @model_validator(mode="after")
    def _known_metric(self) -> "BenchGate":
        if self.metric not in (metrics := catalogue("bench")):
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
