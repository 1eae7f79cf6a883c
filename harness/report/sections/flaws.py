"""What a low error does not show: that a controller oscillates, or nearly does."""

import numpy as np

from harness.judge.record import Record
from harness.report.units import amount, in_words
from harness.scenario.margins import FACT

# Half of the usual 6 dB and 45 deg.
_THIN_MARGINS = {"gain_margin_db": 3.0, "phase_margin_deg": 22.5}
_SIZE = "oscillation_dps"


def has_margins(record: Record) -> bool:
    """Whether they were measured."""
    return any("gain_margin_db" in each["metrics"] for each in record.controllers.values())


def oscillation(record: Record, name: str) -> str:
    """A clause, as in "oscillates in 3 of 32 episodes, by up to 41.0 deg/s"; empty if none."""
    counted = record.details.get("oscillating", {})  # by a job whose flights are other records'
    if not (count := counted[name] if name in counted else record.task.oscillating(record, name)):
        return ""
    share = _share(record, name, count)
    size = amount(float(np.nanmax(record.flights[name].metrics[_SIZE])), _SIZE)
    return f"oscillates{share}" + (f"{', by up to' if share else ' by'} {size}" * (size != "-"))


def instability(record: Record, name: str) -> str:
    """Likewise for the gravest sign of it, in flight or in the margins."""
    if clause := oscillation(record, name):
        return clause
    own = record.controllers[name]
    for cause, count in own["facts"].get(FACT, {}).get("unmeasured", {}).items():
        return f"may oscillate: it has no margins{_share(record, name, count)}, as {cause}"
    for metric, least in _THIN_MARGINS.items():
        worst = own["metrics"].get(metric, {}).get("worst")
        if worst is not None and worst < least:
            return f"is near to oscillating, with a {in_words(metric)} of {amount(worst, metric)}"
    return ""


def _share(record: Record, name: str, count: int) -> str:
    episodes = record.controllers[name]["episodes"]
    return f" in {count:,} of {episodes:,} episodes" if episodes > 1 else ""
