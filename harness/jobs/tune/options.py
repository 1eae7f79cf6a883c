"""The options of `harness tune`."""

from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import InputError

MAX_GENERATIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class Options:
    full: bool = False
    controller: str | None = None  # of the scenario, whose tune and loop rate to start from
    start: Path | str | None = None  # a tune in place of that controller's
    generations: int | None = None
    seed: int = 0
    activity: float = 1.0  # the most, as a ratio to the defaults'
    nominal_latency_ms: float | None = None
    gain_margin_db: float | None = None
    phase_margin_deg: float | None = None
    hold: Path | str | None = None  # the scenario whose margin and step gates are held
    command: str = "harness.tune()"  # for the comment in the written tune

    def __post_init__(self) -> None:
        if not 0.1 <= self.activity <= 10:
            raise InputError("--activity must be from 0.1 to 10")
        latency_ms = self.nominal_latency_ms
        if latency_ms is not None and not (self.full and 0 <= latency_ms <= 100):
            raise InputError("--nominal-latency-ms must be from 0 to 100, and needs --full")
        if self.gain_margin_db is not None and not 0 < self.gain_margin_db <= 40:
            raise InputError("--gain-margin-db must be above 0, and at most 40")
        if self.phase_margin_deg is not None and not 0 < self.phase_margin_deg <= 90:
            raise InputError("--phase-margin-deg must be above 0, and at most 90")
        if self.generations is not None and not 1 <= self.generations <= MAX_GENERATIONS:
            raise InputError(f"--generations must be from 1 to {MAX_GENERATIONS:,}")
        if self.seed < 0:
            raise InputError("--seed must be 0 or more")
