"""The companion rig. Only policies move to the device; other controllers fly as built in."""

from contextlib import closing

import numpy as np

from firmware_bridge.mavlink.signing import read_key
from firmware_bridge.policy.file import PolicyFile, open_policy
from firmware_bridge.ports.address import parse_url
from firmware_bridge.serve.dialect import Dialect, dialect
from firmware_bridge.serve.protocol import check_baud
from harness.controllers.onnx import OnnxController
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.metrics import TIMING_METRICS
from harness.rigs.base import Rig
from harness.rigs.batches import Traces, one_by_one
from harness.rigs.builtin import BuiltinRig
from harness.rigs.companion import CompanionConfig
from harness.rigs.companion.device import Device
from harness.rigs.companion.local import Served
from harness.rigs.companion.remote import Lockstep, RealTime, RemotePolicy, RemoteVelocities
from harness.scenario.draw import Episodes


class CompanionRig(BuiltinRig):
    config: CompanionConfig

    def check(self) -> None:
        config = self.config
        self._served = served = {
            name: Served(loaded.policy, loaded.loop_hz, loaded.interface.yaw_reversed)
            for name, loaded in self.controllers.items()
            if loaded.policy is not None
        }
        if not served:
            raise InputError(
                "only policies move to a companion computer, and this scenario has none"
            )
        for each in served.values():
            self._remote_class(each)
            _require_command_first(each.policy)
        signed = read_key(config.key_file) is not None
        if config.link is None:
            if config.baud is not None:
                raise InputError("--baud needs a serial port as --link")
            if config.device is not None:
                raise InputError(f"this rig is a {config.device}; say how to reach it with --link")
            return
        parse_url(config.link)
        if len({each.policy.sha256 for each in served.values()}) > 1:
            raise InputError(
                f"a device serves one policy, but these differ: {', '.join(served)}; "
                "fly one in a run"
            )
        for each in served.values():
            check_baud(
                config.link,
                config.baud,
                each.policy,
                each.loop_hz,
                signed=signed,
                lockstep=not config.realtime,
            )

    def _remote_class(self, served: Served) -> type[RemotePolicy]:
        if dialect(served.policy) is not Dialect.DELIVERY:
            return RealTime if self.config.realtime else Lockstep
        if self.config.realtime:
            raise InputError(
                f"the companion rig flies the {self.scenario.task} task only in lockstep"
            )
        return RemoteVelocities

    def measures(self, controller: str) -> set[str]:
        if controller not in self._served:
            return super().measures(controller)
        timing = TIMING_METRICS if self.config.realtime else ()
        return Rig.measures(self, controller) | {metric.name for metric in timing}

    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        if controller not in self._served:
            return super().fly(episodes, controller, traces)
        loaded, served = self.controllers[controller], self._served[controller]

        def fly_one(episode: Episodes, traced: bool) -> Flights:
            remote = self._remote_class(served)(device, served.policy, served.loop_hz)
            controller = OnnxController(served.policy, served.loop_hz, remote)
            flights = self.task.fly(episode, controller, traced=traced)
            device.end_episode()
            flights.metrics |= {name: np.array([value]) for name, value in remote.metrics().items()}
            flights.facts = {**loaded.facts, **flights.facts, **device.facts()}
            return flights

        with closing(Device(served, self.config)) as device:
            return one_by_one(episodes, fly_one, traces)


def _require_command_first(policy: PolicyFile) -> None:
    """A device does not know every task, and takes a graph's first output for its command."""
    command = next(iter(policy.outputs))
    if next(iter(open_policy(policy.path, policy.task).outputs)) != command:
        raise InputError(f"{policy.path}: to run on a device, its first output must be '{command}'")
