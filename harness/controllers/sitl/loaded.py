"""A SITL build whose files have been checked, and which has not yet been run."""

from contextlib import closing
from threading import Event, Lock
from typing import cast

from harness.controllers.base import Controller, Interface, LoadedController
from harness.controllers.sitl.controller import SitlController
from harness.controllers.sitl.setup import SitlRequest, SitlSetup, set_up
from harness.core.errors import InputError
from harness.core.flights import Flights, join
from harness.scenario.draw import Episodes
from harness.tasks import TASKS

_MOST_PROCESSES = 32  # for one thread at once


class LoadedSitl(LoadedController):
    def __init__(self, interface: Interface, request: SitlRequest) -> None:
        super().__init__(interface, request.loop_hz)
        self._request, self._lock = request, Lock()
        self._ready: SitlSetup | None = None
        self.facts["sha256"] = request.binary.sha256()

    def check_on_loading(self) -> None:
        """Each aircraft has a process of its own, so none can affect another."""

    def start(self, episodes: Episodes | None = None) -> Controller:
        # A `RateController`, which is all that its task needs.
        return cast(Controller, SitlController(self._request, self._prepared))

    def fly(self, episodes: Episodes, traced: bool = False, stop: Event | None = None) -> Flights:
        task, parts = TASKS[self.interface.task], []
        with closing(SitlController(self._request, self._prepared)) as controller:
            for first in range(0, len(episodes), _MOST_PROCESSES):
                some = episodes.subset(slice(first, first + _MOST_PROCESSES))
                parts.append(task.fly(some, controller, traced=traced, stop=stop))
        return join(parts)

    def _prepared(self) -> SitlSetup:
        """Set the binary up, once, and record what that showed."""
        with self._lock:
            if self._ready is None:
                try:
                    setup = set_up(self._request)
                except InputError as error:
                    raise InputError(f"controllers.{self.name}: {error}") from None
                self._ready = setup
                self._record(setup)
            return self._ready

    def _record(self, setup: SitlSetup) -> None:
        self.facts |= {
            "betaflight_version": setup.version,
            "settings": setup.tune.facts()["settings"],
            "left_out": setup.left_out,
        }
        if setup.left_out:
            self.warnings.append(f"This SITL build flew without: {'; '.join(setup.left_out)}.")
            self.facts["warnings"] = [*self.warnings, *self.interface.warnings]
