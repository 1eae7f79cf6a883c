"""Fly a scenario, judge it and write its record."""

import hashlib
import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import TypeVar

from harness.controllers.train import TrainSpec
from harness.core.errors import InputError, RigError
from harness.core.files import new_output_folder, unused_folder
from harness.core.flights import PARTIAL_FLIGHT, Flights
from harness.core.git import current_commit
from harness.core.threads import in_threads
from harness.jobs.investigate import investigate
from harness.jobs.publish import publish
from harness.judge.record import Provenance, Record, build_record
from harness.rigs.base import make_rig, rig_class
from harness.rigs.batches import Traces
from harness.rigs.config import BuiltinConfig, RigConfig
from harness.rigs.trace_metrics import users_functions
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.fields import plain
from harness.scenario.load import changed, to_data

AnyScenario = TypeVar("AnyScenario", bound=Scenario)


def with_trained_policies(scenario: AnyScenario, *, quiet: bool = False) -> AnyScenario:
    """Each `train` controller replaced by its policy, which is trained now unless it is cached."""
    changes = {}
    for name, spec in scenario.controllers.items():
        if isinstance(spec, TrainSpec):
            from harness.jobs.train.job import trained_policy

            at_its_rate = changed(scenario, {"loop_hz": spec.loop_hz}) if spec.loop_hz else scenario
            policy = trained_policy(at_its_rate, spec.train, quiet=quiet)
            changes[name] = {"policy": policy, "loop_hz": spec.loop_hz}
    if not changes:
        return scenario
    return changed(scenario, {"controllers": {**scenario.controllers, **changes}})


def prepare(scenario: Scenario, config: RigConfig | None = None) -> Scenario:
    """The scenario as it will be flown. Raises `InputError` for all that can be known before."""
    config = config or BuiltinConfig()
    rig_class(config, scenario.task)
    scenario = with_trained_policies(scenario)
    policies = [name for name, spec in scenario.controllers.items() if spec.kind == "policy"]
    if config.gates:
        if not policies and not all(gate.controller for gate in config.gates):
            raise InputError(f"{scenario.name}: the rig's gates are for policies, and it has none")
        added = [
            {**plain(gate), "controller": name}
            for gate in config.gates
            for name in ([gate.controller] if gate.controller else policies)
        ]
        scenario = changed(scenario, {"gates": [*scenario.gates, *added]})
    make_rig(scenario, config)
    return scenario


def provenance(scenario: Scenario, rig: str = "builtin") -> Provenance:
    """What a result depends on besides its scenario."""
    packages = ("quad-harness", "numpy", "numba", "onnxruntime")
    found: Provenance = {
        "rig": rig,
        "versions": {"python": platform.python_version(), **{p: version(p) for p in packages}},
        "machine": f"{platform.system()} {platform.machine()}",
        "policies": {
            name: digest for name, spec in scenario.controllers.items() if (digest := spec.sha256())
        },
    }
    if inferred := scenario.left_open():
        found["inferred"] = sorted(inferred)
    if commit := current_commit():
        found["commit"] = commit
    if functions := users_functions(scenario):
        found["metrics"] = {name: each.sources.sha256() for name, each in functions.items()}
    if sticks := getattr(getattr(scenario, "maneuver", None), "path", None):
        found["sticks_sha256"] = hashlib.sha256(Path(sticks).read_bytes()).hexdigest()
    if path := getattr(getattr(scenario, "trajectory", None), "path", None):
        found["path_sha256"] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return found


def fly_and_judge(
    scenario: Scenario, config: RigConfig, folder: Path | None = None, traces: Traces = True
) -> Record:
    """Fly a prepared scenario. A failure of the rig gives a record with the verdict `error`.

    After Ctrl-C, a record of what had finished is written to `folder`, if there is one.
    """
    episodes, origin = draw(scenario), provenance(scenario, config.rig)
    flights: dict[str, Flights] = {}

    def record(error: str | None) -> Record:
        return build_record(
            scenario.name,
            "run",
            {name: flights[name] for name in scenario.controllers if name in flights},
            scenario.gates,
            scenario=to_data(scenario),
            provenance=origin,
            metrics=scenario.own_metrics(),
            parameters=episodes.drawn,
            error=error,
        )

    def fly(name: str, _: Event) -> None:
        try:
            flights[name] = rig.fly(episodes, name, traces)
        except PARTIAL_FLIGHT as error:
            flights[name] = error.flights
            raise

    try:
        with make_rig(scenario, config, folder) as rig:
            in_threads(fly, list(scenario.controllers), threads=rig.flies_side_by_side(episodes))
            judged = investigate(record(None), rig, episodes)
    except RigError as error:
        return record(str(error))
    except KeyboardInterrupt:
        if folder is not None:
            publish(record("interrupted"), folder)
        raise
    return _naming_the_unjudged(judged, scenario)


def _naming_the_unjudged(record: Record, scenario: Scenario) -> Record:
    """A pass says nothing about a controller that no gate mentions."""
    gated = {name for gate in scenario.gates for name in (gate.controller, gate.relative_to)}
    unjudged = ", ".join(name for name in scenario.controllers if name not in gated)
    if record.verdict != "pass" or not unjudged:
        return record
    return replace(record, headline=f"{record.headline} No gate judges {unjudged}.")


def run_all(
    scenarios: Iterable[Scenario],
    config: RigConfig,
    out: Path | None,
    traces: Traces = True,
    conclude: Callable[[Record], Record] = lambda record: record,
) -> tuple[Sequence[Record], Sequence[Path]]:
    """Check every scenario, and only then fly them. Several get a folder each inside `out`."""
    prepared = [prepare(scenario, config) for scenario in scenarios]
    top = new_output_folder(out, prepared[0].name if len(prepared) == 1 else "scenarios")
    records: list[Record] = []
    folders: list[Path] = []
    for scenario in prepared:
        folder = top if len(prepared) == 1 else unused_folder(top, scenario.name)
        records.append(conclude(fly_and_judge(scenario, config, folder, traces)).stored_in(folder))
        publish(records[-1], folder)
        folders.append(folder)
    return records, folders
