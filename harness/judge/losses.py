"""Lost episodes, counted and put into words. Each task names its own causes."""

from collections.abc import Mapping
from typing import Any

from harness.core.flights import Flights


def count_losses(flights: Flights, first_episode: int = 0) -> dict[str, Any]:
    """What a controller's entry in a record says of its episodes."""
    counts: dict[str, Any] = {
        "episodes": len(flights.diverged),
        "diverged": int(flights.diverged.sum()),
    }
    if counts["diverged"]:
        causes = {cause: int(lost.sum()) for cause, lost in flights.causes.items()}
        counts["causes"] = dict(sorted(causes.items(), key=lambda item: (-item[1], item[0])))
        counts["first_diverged"] = first_episode + int(flights.diverged.argmax())
    return counts


def losses_in_words(name: str, counts: Mapping[str, Any]) -> str:
    """As in "raearl diverged in 3 of 128 episodes: it oscillated"; empty if none was lost."""
    if not counts["diverged"]:
        return ""
    causes = "; ".join(
        cause if count == counts["diverged"] else f"{cause} ({count})"
        for cause, count in counts.get("causes", {}).items()
    )
    lost = f"{name} diverged in {counts['diverged']} of {counts['episodes']} episodes"
    return f"{lost}: {causes}" if causes else lost
