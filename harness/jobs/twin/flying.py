"""Twins flying the blocks of a logged flight, and recorded as its blackbox recorded it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.controllers.betaflight.block import SETPOINT
from harness.controllers.betaflight.controller import BetaflightController
from harness.core.arrays import Bools, Floats, Floats32, Ints
from harness.core.compiled import LANES
from harness.core.flights import Trace
from harness.core.inputs import RateInputs
from harness.jobs.twin import scenario as files
from harness.jobs.twin.airframe import Scale, twin_airframe
from harness.jobs.twin.model import Twin
from harness.jobs.twin.source import BLOCK_MS, Source
from harness.logs.twin.flight import HZ
from harness.scenario.draw import Episodes, draw
from harness.scenario.fields import Uniform, children
from harness.scenario.load import from_data
from harness.tasks import TASKS

_LEAD_IN_MS = 1500  # of the flight before a block, in which the I term and the wash build up


@dataclass(frozen=True)
class Request:
    """A twin is to fly each of `blocks`, with ranges as `twin_airframe` makes them for `reach`."""

    twin: Twin
    blocks: Ints  # one that is listed again gets other turbulence and noise
    reach: float = 0.0


@dataclass(frozen=True)
class FlownBlocks:
    """Signals are [blocks, BLOCK_MS, columns]."""

    blocks: Ints
    setpoint_dps: Floats32  # smoothed
    rate_dps: Floats32  # filtered
    gyro_dps: Floats32
    motors: Floats32
    lost: Bools


class _Blackbox:
    """Betaflight, with its smoothed setpoint and filtered gyro as further outputs."""

    def __init__(self, controller: BetaflightController) -> None:
        self._controller, self.loop_hz, self.step = controller, controller.loop_hz, controller.step
        self.motor_range = controller.settings.motor_range()
        self.extras: dict[str, Floats32] = {}

    def reset(self, inputs: RateInputs) -> None:
        self._controller.reset(inputs)
        (block,) = self._controller.blocks
        setpoint = block["smoothed"][SETPOINT : SETPOINT + 3]
        self.extras = {"setpoint_dps": setpoint.T, "rate_dps": block["filtered"].T}


class BlockFlier:
    """Flies any block of one source as an episode. Its files go in `folder`."""

    def __init__(self, source: Source, scale: Scale | None, folder: Path) -> None:
        self.source, self._scale, self._folder = source, scale, folder
        self._count = int(source.blocks[-1]) + 1
        ms = BLOCK_MS * np.arange(self._count)[:, None] + np.arange(-_LEAD_IN_MS, BLOCK_MS)
        self._ms = np.clip(ms, 0, len(source.flight) - 1)
        self._settings, self._link_hz = source.as_acted
        sticks = files.four_sticks(source, self._link_hz)[np.r_[self._ms.ravel(), -1, -1]]
        folder.mkdir()
        files.write_sticks(folder / files.STICKS_FILE, sticks, self._link_hz)
        files.write_tune(source, folder)

    def fly(self, requests: Sequence[Request]) -> list[FlownBlocks]:
        """Under the flight's own tune. The twins must have one loop rate."""
        parts = [self._episodes(request) for request in requests]
        first = parts[0]
        paths = {path for part in parts for path in _numbers(part.scenario, "")}
        paths -= {path.rpartition(".")[0] for path in paths}
        episodes = Episodes(
            first.scenario,
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.key for part in parts]),
            {path: np.concatenate([_value(part, path) for part in parts]) for path in paths},
        )
        settings, loop_hz = self._settings, requests[0].twin.loop_hz
        names = ("policy.setpoint_dps", "policy.rate_dps", "gyro_dps", "motors")
        recorded, lost = [], []
        for start in range(0, len(episodes), LANES):
            controller = _Blackbox(BetaflightController(settings, loop_hz, self.source.rates))
            batch = episodes.subset(slice(start, start + LANES))
            flights = TASKS[first.scenario.task].fly(batch, controller, traced=True)
            lost += list(flights.diverged)
            recorded += [
                np.hstack([trace.signals[name][_LEAD_IN_MS:] for name in names])
                for trace in flights.traces
            ]
        ends = np.cumsum([len(part) for part in parts])[:-1]
        each = zip(requests, np.split(np.array(recorded), ends), np.split(lost, ends), strict=True)
        return [
            FlownBlocks(request.blocks, x[..., :3], x[..., 3:6], x[..., 6:9], x[..., 9:], its_lost)
            for request, x, its_lost in each
        ]

    def as_logged(self, flown: Sequence[FlownBlocks]) -> list[Trace]:
        """Whole flights at the log's own samples, from blocks that each flew equally often."""
        source, ms = self.source, self.source.sample_ms
        blocks = np.concatenate([part.blocks for part in flown])
        episodes = np.argsort(blocks, kind="stable").reshape(len(source.blocks), -1)
        rows = episodes[np.searchsorted(source.blocks, ms // BLOCK_MS)].T
        signals = {}
        for name in ("setpoint_dps", "rate_dps", "motors"):
            values = np.concatenate([getattr(part, name) for part in flown])[rows, ms % BLOCK_MS]
            logged = source.samples.signals[name]
            signals[name] = np.rint(values) if np.array_equal(logged, np.rint(logged)) else values
        return [
            Trace(source.samples.t_s, {name: each[at] for name, each in signals.items()})
            for at in range(len(rows))
        ]

    def _episodes(self, request: Request) -> Episodes:
        twin, blocks = request.twin, request.blocks
        duration_s = (_LEAD_IN_MS + BLOCK_MS) / HZ
        data = files.twin_scenario(twin, self.source) | {
            "airframe": twin_airframe(twin, self._scale, request.reach),
            "link_hz": self._link_hz,
            "maneuver": {"kind": "sticks", "path": files.STICKS_FILE, "duration_s": duration_s},
        }
        repeat = np.tril(blocks[:, None] == blocks, -1).sum(axis=1)
        episodes = draw(from_data(data, self._folder), blocks + self._count * repeat)
        # The battery's charge, like the sticks, is what the flight was given.
        charge = np.median(twin.dynamics.battery.charge(self.source.flight)[self._ms], axis=1)
        rotor, charge = twin.dynamics.rotor, charge[blocks]
        curve = {
            "airframe.rotor.speed.linear_rpm": rotor.linear_rpm * charge,
            "airframe.rotor.speed.square_rpm": -rotor.bend * rotor.linear_rpm * charge**2,
        }
        return replace(episodes, drawn=episodes.drawn | curve)


def _numbers(section: object, prefix: str) -> Iterator[str]:
    """The paths of a scenario's numbers in which twins may differ."""
    for name, value in children(section).items():
        if isinstance(value, float | Uniform) and prefix:
            yield prefix + name
        elif prefix or name in ("airframe", "faults"):
            yield from _numbers(value, f"{prefix}{name}.")


def _value(episodes: Episodes, path: str) -> Floats:
    """Also of an item of a list, where one number stands for the whole list."""
    parent, _, item = path.rpartition(".")
    return (
        episodes.vector(parent, int(item) + 1)[:, -1] if item.isdecimal() else episodes.value(path)
    )
