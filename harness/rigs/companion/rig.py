"""The companion rig. Only policies move to the device; other controllers fly as built in."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from firmware_bridge.delivery import STEP_S
from firmware_bridge.mavlink.signing import read_key
from firmware_bridge.policy.file import open_policy
from firmware_bridge.ports.address import parse_url
from firmware_bridge.serve.protocol import check_baud
from harness.controllers.build import RateDesign
from harness.core.errors import InputError
from harness.core.flights import PARTIAL_FLIGHT, Flights
from harness.core.metrics import TIMING_METRICS
from harness.core.shipped import locate
from harness.rigs.base import Rig, RigOptions, make_rig
from harness.rigs.builtin import fly_design
from harness.rigs.companion.device import Device
from harness.rigs.companion.local import Served
from harness.rigs.companion.remote import Lockstep, RealTime, RemoteDelivery
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.tasks.delivery.loop import fly_delivery
from harness.tasks.rate.loop.stepped import fly_one_by_one, fly_stepped
from harness.tasks.rate.scenario import RateScenario


class CompanionRig(Rig):
    def __init__(self, scenario: RateScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        self._designs = {name: RateDesign(scenario, name) for name in scenario.controllers}
        served = self._served = {
            name: Served(design.policy, design.loop_hz, scenario.airframe.yaw_reversed)
            for name, design in self._designs.items()
            if design.policy is not None
        }
        _check(served, options)

    def measures(self, controller: str) -> set[str]:
        timed = self.options.realtime and controller in self._served
        return super().measures(controller) | {m.name for m in TIMING_METRICS if timed}

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        design = self._designs[controller]
        if design.policy is None:
            return fly_design(episodes, design, traces=traces)

        def fly_one(device: Device, episode: Episodes) -> Flights:
            remote = (RealTime if self.options.realtime else Lockstep)(device, design.loop_hz)
            flights = fly_stepped(episode, remote, traces=traces)
            device.end_episode()
            flights.metrics |= {name: np.array([v]) for name, v in remote.metrics().items()}
            return flights

        flights = _on_device(
            Device(self._served[controller], self.options),
            lambda device: fly_one_by_one(episodes, lambda episode: fly_one(device, episode)),
        )
        return replace(flights, facts=design.facts | flights.facts)


class CompanionDeliveryRig(Rig):
    def __init__(self, scenario: Scenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        if options.realtime:
            raise InputError("the companion rig flies the delivery task only in lockstep")
        self._builtin = make_rig(scenario)  # which also checks the policies
        self._served = {
            name: Served(open_policy(locate("policy", spec.policy), "delivery"), 1 / STEP_S)
            for name, spec in scenario.controllers.items()
            if spec.policy is not None
        }
        _check(self._served, options)

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        if controller not in self._served:
            return self._builtin.fly(episodes, controller, traces)

        def fly_all(device: Device) -> Flights:
            flights = fly_delivery(episodes, RemoteDelivery(device), traces=traces, batch=1)
            device.end_episode()
            return flights

        return _on_device(Device(self._served[controller], self.options), fly_all)


def _check(served: dict[str, Served], options: RigOptions) -> None:
    if not served:
        raise InputError("only policies move to a companion computer, and this scenario has none")
    signed = read_key(options.key_file) is not None
    if options.link is None:
        if options.baud is not None:
            raise InputError("--baud needs a serial port as --link")
        if options.device is not None:
            raise InputError(f"this rig is a {options.device}; say how to reach it with --link")
        return
    parse_url(options.link)
    if len({each.policy.sha256 for each in served.values()}) > 1:
        raise InputError(
            f"a device serves one policy, but these differ: {', '.join(served)}; fly one in a run"
        )
    for each in served.values():
        check_baud(
            options.link, options.baud, each.loop_hz, signed=signed, lockstep=not options.realtime
        )


def _on_device(device: Device, fly: Callable[[Device], Flights]) -> Flights:
    with closing(device):
        try:
            flights = fly(device)
        except PARTIAL_FLIGHT as error:
            error.flights.facts = device.facts()
            raise
        return replace(flights, facts=device.facts())
