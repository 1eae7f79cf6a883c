"""What a search needs from a kind of controller."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.scenario.load import changed
from harness.scenario.margins import HasMargins

Candidate = TypeVar("Candidate")  # one choice of all of a controller's settings


class Tunable(ABC, Generic[Candidate]):
    """A controller whose settings are a point with each coordinate from 0 to 1."""

    scenario: Scenario  # as `with_only` gives it
    name: str | None  # in the scenario that the user gave, if it is there
    start: Candidate
    defaults: Candidate  # the baseline of the limit on activity
    step: float  # the search's first standard deviation
    same_law = True  # whether the defaults are settings of this very controller
    details: Mapping[str, object] = {}  # for the record

    @abstractmethod
    def first_point(self) -> Floats: ...

    @abstractmethod
    def at(self, point: Floats) -> Candidate: ...

    @abstractmethod
    def changes(self, candidate: Candidate) -> Mapping[str, tuple[object, object]]:
        """The settings that differ from the start's, each with its value before and after."""

    @abstractmethod
    def is_default(self, candidate: Candidate) -> bool: ...

    @abstractmethod
    def fly(self, episodes: Episodes, candidate: Candidate, *, traces: bool = False) -> Flights: ...

    @abstractmethod
    def fly_each(self, episodes: Episodes, candidates: Sequence[Candidate]) -> Flights:
        """The same episodes with each candidate, one candidate's after another's."""

    @abstractmethod
    def margins(
        self, episodes: Episodes, candidates: Sequence[Candidate], *, quick: bool
    ) -> Mapping[str, Floats]:
        """Their margins, in the order of `fly_each`. `quick` allows an estimate."""

    @abstractmethod
    def facts(self, candidate: Candidate, *, is_result: bool) -> dict[str, object]:
        """What the record says of the controller that flew."""

    @abstractmethod
    def files(self, result: Candidate, caveat: str) -> dict[str, str]:
        """The text of each file that hands a passing result to the user, by name."""

    def finished(self, candidate: Candidate) -> Candidate:
        """The search's choice, with whatever else must change along with it."""
        return candidate

    def advice(self, result: Candidate) -> str:
        """A sentence for the headline, on what a passing result may be used for."""
        return ""


def with_only(scenario: Scenario, controllers: Mapping[str, object]) -> Scenario:
    """The scenario with these controllers, and with nothing that a search does not measure."""
    unmeasured = {"margins": None} if isinstance(scenario, HasMargins) else {}
    return changed(
        scenario, {"gates": [], "metrics": None, "controllers": controllers, **unmeasured}
    )
