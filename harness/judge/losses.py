"""Lost episodes, counted and put into words. Each task names its own causes."""

from typing import TypedDict

from harness.core.flights import Flights


class _Lost(TypedDict, total=False):
    causes: dict[str, int]
    first_diverged: int  # an episode's index


class LossCounts(_Lost):
    """The keys of `_Lost` are there only if an episode was lost."""

    episodes: int
    diverged: int


def count_losses(flights: Flights, first_episode: int = 0) -> LossCounts:
    """What a controller's entry in a record says of its episodes."""
    counts: LossCounts = {
        "episodes": len(flights.diverged),
        "diverged": int(flights.diverged.sum()),
    }
    if counts["diverged"]:
        causes = {cause: int(lost.sum()) for cause, lost in flights.causes.items()}
        counts["causes"] = dict(sorted(causes.items(), key=lambda item: (-item[1], item[0])))
        counts["first_diverged"] = first_episode + int(flights.diverged.argmax())
    return counts


def losses_in_words(name: str, counts: LossCounts) -> str:
    """As in "raearl lost the aircraft in 3 of 128 episodes: it oscillated"; empty if none."""
    if not counts["diverged"]:
        return ""
    causes = "; ".join(
        cause if count == counts["diverged"] else f"{cause} ({count})"
        for cause, count in counts.get("causes", {}).items()
    )
    lost = f"{name} lost the aircraft in {counts['diverged']} of {counts['episodes']} episodes"
    return f"{lost}: {causes}" if causes else lost
