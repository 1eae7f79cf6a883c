"""Gates for flight logs, from options or a file. A log is judged by its value."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator

from harness.core.errors import InputError, suggest
from harness.logs.score import METRICS
from harness.scenario.common import FORMAT, Format, Gate
from harness.scenario.fields import Section
from harness.scenario.reading import read_model, validate


def _measured_in_logs(metric: str) -> str:
    if metric.lower() not in METRICS:
        raise ValueError(f"a log has no metric '{metric}'; {suggest(metric, METRICS)}")
    return metric.lower()


class LogGate(Gate):
    controller: Literal["log", "baseline"] = "log"
    metric: Annotated[str, AfterValidator(_measured_in_logs)]
    relative_to: Literal["log", "baseline"] | None = None


class GateFile(Section):
    format: Format = FORMAT
    gates: list[LogGate]


def read_gates(
    file: Path | None, most: Sequence[str], least: Sequence[str], most_ratio: Sequence[str]
) -> list[LogGate]:
    """The gates of a file, and those of options that were written `METRIC=LIMIT`."""
    gates = read_model(file, GateFile).gates if file else []
    for option, texts, side, relative_to in (
        ("--max", most, "max", None),
        ("--min", least, "min", None),
        ("--max-ratio", most_ratio, "max", "baseline"),
    ):
        for text in texts:
            metric, equals, limit = (part.strip() for part in text.partition("="))
            if not equals:
                raise InputError(f"{option} {text}: expected METRIC=LIMIT, as in mae_dps=3")
            try:
                gate = validate(
                    LogGate, {"metric": metric, side: limit, "relative_to": relative_to}
                )
            except InputError as error:
                raise InputError(f"{option} {text}: {error}") from None
            gates = [*gates, gate]
    return gates
