"""Betaflight's side of a search: the tune to start from, and the files that come of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.betaflight.kind import DEFAULTS, BetaflightSpec, load_betaflight
from harness.core.arrays import Floats
from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.header import MAIN_SETTINGS
from harness.core.errors import InputError, suggest
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.jobs.tune.options import Options
from harness.jobs.tune.space import TuneSpace
from harness.jobs.tune.texts import is_listing, tune_files, without_sliders
from harness.jobs.tune.tunable import Tunable, with_only
from harness.jobs.twin.scenario import CONTROLLER as FLOWN
from harness.rigs.builtin import fly_controller
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.scenario.load import to_data
from harness.tasks import TASKS

_NOTHING_TO_PASTE = (
    "There is nothing to paste, since it did not start from what an aircraft holds:"
    " for that, give the whole output of the aircraft's `diff all` as --from."
)


class BetaflightTunable(Tunable[Tune]):
    def __init__(self, scenario: Scenario, options: Options) -> None:
        if BetaflightSpec.kind not in scenario.extra_kinds:
            raise InputError(f"{scenario.name}: Betaflight cannot fly the {scenario.task} task")
        chosen = _starting_controller(scenario, options)
        self.name = next((n for n, each in scenario.controllers.items() if each is chosen), None)
        other = {"betaflight": options.start, "loop_hz": chosen.loop_hz}
        # Alone in the scenario, the starting tune decides all that a tune may, such as the rates.
        only = {"start": other if options.start else chosen}
        self.scenario = with_only(scenario, only)
        spec = self.scenario.controllers["start"]
        assert isinstance(spec, BetaflightSpec)
        self.start, self.defaults = spec.tune(), Tune()
        self.step = 0.1 if options.full else 0.25
        self.details = {"version": str(self.start.version)}
        self._options, self._loaded = options, load_betaflight(self.scenario, "start")
        self._warnings = _unlike_flown(scenario, self.start)
        self._on_aircraft = is_listing(spec.betaflight) and not self.start.differences(
            load_tune(spec.betaflight)
        )
        self._space = TuneSpace(self.start, full=options.full)
        if len(self._space.knobs) < 2:
            raise InputError("this tune's gains are zero, which a safe search keeps; try --full")

    def first_point(self) -> Floats:
        return self._space.first_point()

    def at(self, point: Floats) -> Tune:
        return self._space.tune_at(point)

    def changes(self, candidate: Tune) -> dict[str, tuple[object, object]]:
        differences = candidate.differences(self.start)
        return {name: (self.start.values[name], value) for name, value in differences.items()}

    def is_default(self, candidate: Tune) -> bool:
        return not candidate.settings.differences(self.defaults.settings)

    def fly(self, episodes: Episodes, candidate: Tune, *, traces: bool = False) -> Flights:
        return fly_controller(episodes, partial(self._controller, candidate), traces=traces)

    def fly_each(self, episodes: Episodes, candidates: Sequence[Tune]) -> Flights:
        makers = [partial(self._controller, each) for each in candidates]
        return TASKS[self.scenario.task].fly_each(episodes, makers)

    def margins(
        self, episodes: Episodes, candidates: Sequence[Tune], *, quick: bool
    ) -> dict[str, Floats]:
        makers = [partial(self._controller, each) for each in candidates]
        return TASKS[self.scenario.task].examine_each(episodes, makers, quick=quick).metrics

    def _controller(self, candidate: Tune) -> BetaflightController:
        interface = self._loaded.interface
        # The airframe, not the tune, says which way the propellers turn.
        settings = candidate.settings.changed({"yaw_motors_reversed": interface.yaw_reversed})
        return BetaflightController(settings, self._loaded.loop_hz, interface.rates)

    def facts(self, candidate: Tune, *, is_result: bool) -> dict[str, object]:
        if is_result:
            candidate = replace(candidate, simulation_only=self._simulation_only)
        facts = candidate.facts()
        warnings = facts["warnings"] + self._warnings * is_result
        return {"loop_hz": self._loaded.loop_hz, **facts, "warnings": warnings}

    def files(self, result: Tune, caveat: str) -> dict[str, str]:
        result = replace(result, simulation_only=self._simulation_only)
        command = self._options.command
        return tune_files(self.start, result, command, caveat, on_aircraft=self._on_aircraft)

    def finished(self, candidate: Tune) -> Tune:
        return without_sliders(candidate, self.start)

    def advice(self, result: Tune) -> str:
        if self._simulation_only:
            return "For simulation only."
        return "" if self._on_aircraft else _NOTHING_TO_PASTE

    @property
    def _simulation_only(self) -> bool:
        return self._options.full or self.start.simulation_only


def _starting_controller(scenario: Scenario, options: Options) -> BetaflightSpec:
    """The one that was named, or else the user's own tune, or else the defaults."""
    tuned = {
        n: spec for n, spec in scenario.controllers.items() if isinstance(spec, BetaflightSpec)
    }
    if options.controller is not None:
        if options.controller not in tuned:
            raise InputError(
                f"--controller: no Betaflight controller '{options.controller}'; "
                + suggest(options.controller, tuned)
            )
        return tuned[options.controller]
    unshipped = {n: spec for n, spec in tuned.items() if spec.betaflight not in shipped("tune")}
    own = {n: spec for n, spec in unshipped.items() if spec.betaflight != DEFAULTS or spec.set}
    if len(own) > 1 and options.start is None:
        raise InputError(f"say which tune to start from: --controller {' or '.join(own)}")
    return next(iter((own or unshipped).values()), BetaflightSpec(betaflight=DEFAULTS))


def _unlike_flown(scenario: Scenario, start: Tune) -> list[str]:
    """An owner may have retuned since the log, but may also have picked another aircraft's file."""
    spec, airframe = scenario.controllers.get(FLOWN), to_data(scenario).get("airframe", {})
    if not (airframe.get("validated") and isinstance(spec, BetaflightSpec)):
        return []
    flown = load_tune(spec.betaflight)
    names = [name for name in start.settings.differences(flown.settings) if name in MAIN_SETTINGS]
    if not names:
        return []
    return [
        f"The starting tune (Betaflight {start.version}) is not the one that the twin was "
        f"validated with ({flown.version}): {len(names)} gains or low-passes differ. "
        "Check that it is this aircraft's."
    ]
