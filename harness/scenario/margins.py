"""The scenario keys and the metrics of stability margins."""

from dataclasses import replace
from typing import Annotated, Literal, TypedDict

from pydantic import Field, model_validator

from harness.core.metrics import Metric
from harness.scenario.common import Scenario
from harness.scenario.fields import Section

AXES = ("roll", "pitch", "yaw")
FREE_AXES = (*AXES, "height")  # of an aircraft that flies free
FACT = "margins"


class Margins(Section):
    """Where margins are measured. The worst of every combination counts."""

    thrust_pct: list[Annotated[float, Field(ge=20, le=400)]] = Field(
        [90.0, 110.0], min_length=1, max_length=8
    )
    """Throttles, by the thrust that they give as a share of the aircraft's weight."""
    amplitude_pct: list[Annotated[float, Field(ge=0.05, le=10)]] = Field(
        [0.5, 2.0], min_length=1, max_length=8
    )
    """RMS of the signal that is added to the motor commands, as a share of their range."""


class Curve(TypedDict):
    gain_db: list[float]
    phase_deg: list[float]


class MarginFacts(TypedDict):
    """What a record keeps of a controller's margins beside their metrics, under `FACT`."""

    unmeasured: dict[str, int]  # episodes, by cause
    episode: int  # the one with the least disk margin, which the curves are of
    hz: list[float]
    loop: dict[str, Curve]  # by axis; empty if no episode has margins
    tracking: dict[str, Curve]


def of_axis(name: str, axis: str) -> str:
    """`gain_margin_db` becomes `gain_margin_roll_db`."""
    if name == "disk_margin":  # which has no unit
        return f"{name}_{axis}"
    quantity, _, unit = name.rpartition("_")
    return f"{quantity}_{axis}_{unit}"


def _margin(name: str, meaning: str, better: Literal["lower", "higher"] = "higher") -> Metric:
    return Metric(name, f"in hover, on the worst axis: {meaning}", better, any_rig=False)


OVERALL = (
    _margin("gain_margin_db", "how far the loop's gain can rise or fall before it oscillates"),
    _margin("phase_margin_deg", "the phase lag that can be added before it oscillates"),
    _margin("delay_margin_ms", "the `latency_ms` that can be added before it oscillates"),
    _margin("disk_margin", "gain and phase together; 0.67 guarantees 6 dB or 37°"),
    _margin("sensitivity_peak_db", "the largest amplification of a disturbance", "lower"),
    _margin("bandwidth_hz", "where the response to the setpoint falls by 3 dB or lags by 90°"),
)


def _with_each_axis(overall: tuple[Metric, ...], axes: tuple[str, ...]) -> tuple[Metric, ...]:
    return overall + tuple(
        replace(metric, name=of_axis(metric.name, axis), meaning=f"`{metric.name}` of {axis} alone")
        for metric in overall
        for axis in axes
    )


MARGIN_METRICS = _with_each_axis(OVERALL, AXES)
# An aircraft that flies free has no setpoint of rate, and so no bandwidth.
FREE_MARGIN_METRICS = _with_each_axis(OVERALL[:-1], FREE_AXES)
MARGIN_NAMES = frozenset(metric.name for metric in MARGIN_METRICS + FREE_MARGIN_METRICS)


class HasMargins(Scenario):
    """The scenario of a task that can measure them."""

    margins: Margins | None = None
    """Measure stability margins, as a gate on one does; `margins: {}` takes the defaults."""

    @model_validator(mode="after")
    def _gates_ask_for_margins(self) -> "HasMargins":
        # Stated, so that they are still measured in a copy that has no gates.
        gated = {gate.metric for gate in self.gates} & MARGIN_NAMES
        if gated and self.margins is None:
            return self.model_copy(update={"margins": Margins()})
        return self
