"""The motor test: one motor at a time, slowly, in pulses that the firmware ends by itself.

The firmware's outputs only echo our command. They show that a motor has been told to stop, but
never that the right one turned: that takes the operator's eyes, or RPM telemetry.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.signals import handling

MAX_THROTTLE = 0.2
MAX_SPIN_S = 5.0
PULSE_S = 0.5  # how long PX4 or ArduPilot keep a motor turning if we die
RENEW_S = 0.1
TURNING_RPM = 300.0
PLACES = ("front right", "rear right", "rear left", "front left")
SPINS = ("clockwise", "anticlockwise")  # seen from above

_STOP_S = 4.0  # for a bare motor to coast down and be reported
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")
_CUT_POWER = "A MOTOR MAY STILL BE TURNING: DISCONNECT THE BATTERY"


@dataclass(frozen=True)
class Motor:
    """Where the firmware's configuration says that a motor is, and which way it turns."""

    name: str  # as the firmware's own tools call it
    place: str
    spin: str


@dataclass(frozen=True)
class Reading:
    """What the vehicle reported during one short wait."""

    driven: bool | None  # whether any output was above its resting value; None without news
    rpm: dict[int, float] = field(default_factory=dict)  # by ESC


class Motors(Protocol):
    layout: list[Motor]
    warning: str  # what the operator must know before the test starts
    idle: float  # the least throttle that the firmware can give, as a share of the ESC's range

    def prepared(self) -> AbstractContextManager[None]:
        """Around each motor's run: disarmed, at rest, and sure to stop if this program dies."""

    def pulse(self, index: int, throttle: float) -> None: ...

    def stop(self, index: int, insist: bool) -> None:
        """Send what stops this firmware's motors, without waiting on anything first."""

    def read(self, seconds: float) -> Reading: ...


class Operator(Protocol):
    """The person who watches. An answer is None where there is nobody to ask."""

    def tell(self, text: str) -> None: ...

    def ready(self) -> bool:
        """Whether the motor may start. It gives time to read what was told."""

    def choose(self, question: str, options: tuple[str, ...]) -> str | None: ...


@dataclass
class MotorResult:
    expected: Motor
    seen_place: str | None = None
    seen_spin: str | None = None
    esc: int | None = None  # the one ESC that reported turning
    rpm: float = math.nan  # NaN without telemetry; 0 unless exactly one ESC turned


def run_motor_test(
    motors: Motors, operator: Operator, throttle: float, seconds: float
) -> Iterator[MotorResult]:
    """Spin each motor. However this ends, the motor was seen to stop or the error says not."""
    if not (0 < throttle <= MAX_THROTTLE and 0 < seconds <= MAX_SPIN_S):
        raise InputError(f"a motor test is held to {MAX_THROTTLE:.0%} and {MAX_SPIN_S:g} s")
    if motors.idle > MAX_THROTTLE:
        raise RigError(
            f"the vehicle's outputs start at {motors.idle:.0%} of an ESC's range, and a motor test "
            f"is held to {MAX_THROTTLE:.0%}, so no motor is run"
        )
    throttle = max(throttle, motors.idle)
    operator.tell(motors.warning)
    for index, motor in enumerate(motors.layout):
        operator.tell(f"Next: {motor.name}, at {throttle:.0%} for {seconds:g} s. Hands clear.")
        if not operator.ready():
            return
        with motors.prepared():
            readings = _spin(motors, operator, index, throttle, seconds)
        if not _showed_motion(readings):
            answer = operator.choose("Are all motors still?", ("yes", "no"))
            if answer != "yes":
                raise RigError(f"the vehicle does not report this motor's output. {_CUT_POWER}")
        result = MotorResult(motor)
        result.esc, result.rpm = _response(readings)
        # Open questions: an operator who is told what to expect tends to see it.
        result.seen_place = operator.choose("Which motor turned?", (*PLACES, "none", "several"))
        if result.seen_place in PLACES:
            result.seen_spin = operator.choose("Which way, seen from above?", SPINS)
        yield result


def _spin(
    motors: Motors, operator: Operator, index: int, throttle: float, seconds: float
) -> list[Reading]:
    readings: list[Reading] = []
    interrupted = threading.Event()
    # A signal only sets a flag, so that none can cut a frame or the stop short.
    with handling(_SIGNALS, lambda *_: interrupted.set()):
        try:
            end = time.perf_counter() + seconds
            while time.perf_counter() < end and not interrupted.is_set():
                motors.pulse(index, throttle)
                readings.append(motors.read(RENEW_S))
        finally:
            only_rpm = _showed_motion(readings) and not any(each.driven for each in readings)
            try:
                _stop(motors, index, only_rpm)
            except RigError:
                # Now: the error takes seconds to be shown, and another Ctrl-C would replace it.
                with suppress(OSError):
                    operator.tell(_CUT_POWER)
                raise
            operator.tell(
                "Stopped, and seen to be stopped."
                if _showed_motion(readings)
                else "The stop was sent. No output was seen to move, so look at the motors."
            )
    if interrupted.is_set():
        raise KeyboardInterrupt
    return readings


def _stop(motors: Motors, index: int, only_rpm: bool) -> None:
    """Stop, until the motors have been reported at rest for as long as a stray pulse lasts.

    With `only_rpm`, the reported outputs do not include this motor's, so they show nothing.
    """
    start = time.perf_counter()
    sent_s, rest_since, problem = -math.inf, None, "it was not reported at rest"
    while (now := time.perf_counter()) - start < _STOP_S:
        try:
            if rest_since is None and now - sent_s > 2 * RENEW_S:
                sent_s = now
                motors.stop(index, insist=now - start > PULSE_S)
            reading = motors.read(RENEW_S)
        except RigError as error:
            # A link that failed once may carry the next stop.
            problem, rest_since = str(error), None
            time.sleep(RENEW_S)
            continue
        if reading.driven or any(rpm >= TURNING_RPM for rpm in reading.rpm.values()):
            rest_since = None
        elif reading.rpm if only_rpm else reading.driven is not None:
            rest_since = rest_since or now
            if now - rest_since >= PULSE_S:
                return
    raise RigError(f"the motor's stop could not be confirmed: {problem}. {_CUT_POWER}")


def _showed_motion(readings: list[Reading]) -> bool:
    """Whether the telemetry covers this motor, without which its silence means nothing."""
    return any(r.driven or max(r.rpm.values(), default=0) >= TURNING_RPM for r in readings)


def _response(readings: list[Reading]) -> tuple[int | None, float]:
    reports = [reading.rpm for reading in readings if reading.rpm]
    if not reports:
        return None, math.nan
    # The last report: by then the motor has had the longest to come up to speed.
    turning = {esc: rpm for esc, rpm in reports[-1].items() if rpm >= TURNING_RPM}
    return turning.popitem() if len(turning) == 1 else (None, 0.0)
