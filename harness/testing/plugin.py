"""The pytest plugin: scenario files as tests, one for each gate, and the `fly` fixture.

pytest loads this in every project, so it imports the harness only when there is work to do.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import harness

if TYPE_CHECKING:
    from harness.core.flights import Flights
    from harness.jobs.api import Source
    from harness.judge.record import Record

_PATTERNS = ["scenarios/*.yaml", "scenarios/*.yml", "*.scenario.yaml", "*.scenario.yml"]
_BASELINE_OWNERS = pytest.StashKey[dict[str, Path]]()  # the scenario file of each baseline
_ACCEPT = "To store this run as the baseline, add --harness-update."


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "harness_scenarios",
        "Patterns of the scenario files to collect",
        type="args",
        default=_PATTERNS,
    )
    parser.addoption(
        "--harness-out", metavar="FOLDER", type=Path, help="Keep each scenario's report here."
    )
    parser.addoption(
        "--harness-baseline",
        metavar="FOLDER",
        type=Path,
        help="Fail a scenario that is worse than its stored result here.",
    )
    parser.addoption(
        "--harness-update", action="store_true", help="Store this run's results as the baselines."
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--harness-update") and not config.getoption("--harness-baseline"):
        raise pytest.UsageError("--harness-update needs --harness-baseline FOLDER")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ScenarioFile | None:
    # As `harness run FOLDER` does, take `.YAML` too, and subfolders.
    folded = file_path.with_suffix(file_path.suffix.lower())
    named = folded.suffix in (".yaml", ".yml") and parent.session.isinitpath(file_path)
    patterns, above_root = parent.config.getini("harness_scenarios"), parent.config.rootpath.parents
    folders = [
        folder
        for folder in file_path.parents
        if folder not in above_root and any(map((folder / folded.name).match, patterns))
    ]
    if not (named or folders):
        return None
    from harness.testing.recognise import is_ours

    # Patterns that a project set are meant for scenarios. Ours may match another tool's files.
    top = folders[0] if folders else None
    if (patterns == _PATTERNS or not folders) and not is_ours(file_path, top):
        return None
    from harness.scenario.select import is_scenario_of

    if named or any(is_scenario_of(folder, file_path) for folder in folders):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[ScenarioTest]:
        from harness.report.wording import gate_name
        from harness.scenario.load import load_scenario

        try:
            self.scenario = load_scenario(self.path)
        except harness.InputError as error:
            raise self.CollectError(str(error)) from None
        for position, gate in enumerate(self.scenario.gates):
            yield GateTest.from_parent(self, name=gate_name(gate), file=self, position=position)
        if not self.scenario.gates:
            yield GateTest.from_parent(self, name="no episode is lost", file=self, position=None)
        if self.config.getoption("--harness-baseline"):
            yield BaselineTest.from_parent(self, name="no worse than its baseline", file=self)

    @cached_property
    def record(self) -> Record:
        """Flown once, for all of the file's gates."""
        from harness.core.files import unused_folder
        from harness.jobs.publish import publish

        keep = self.config.getoption("--harness-out")
        record = harness.run(self.scenario, out=keep and unused_folder(keep, self.scenario.name))
        if record.verdict != "fail" or keep:
            return record
        # A failure's message has a `harness explain` command, which needs a stored record.
        folder = Path(tempfile.mkdtemp(prefix="harness-"))
        publish(record, folder)
        return record.stored_in(folder)


class ScenarioTest(pytest.Item):
    def __init__(self, *, file: ScenarioFile, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._file = file

    def setup(self) -> None:
        # Here, a broken rig or file is pytest's "error" and not a failed controller.
        try:
            problem = self._file.record.error
        except harness.InputError as error:
            problem = str(error)
        if problem is not None:
            pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"gate {self.name}"


class GateTest(ScenarioTest):
    """The gate at `position` or, with None, the flights of a scenario that has no gates."""

    def __init__(self, *, position: int | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._position = position

    def runtest(self) -> None:
        from harness.report.sections import failures

        record = self._file.record
        if self._position is not None and record.gates[self._position].verdict != "pass":
            pytest.fail(failures.of_gate(record, self._position), pytrace=False)
        # A failure that no gate carries, such as an ungated controller's lost aircraft.
        if record.verdict == "fail" and all(each.verdict == "pass" for each in record.gates):
            pytest.fail(failures.of_record(record), pytrace=False)


class BaselineTest(ScenarioTest):
    """That `harness compare` would pass, from the stored baseline to this run."""

    def runtest(self) -> None:
        from harness.core.files import file_name
        from harness.report.terminal import as_text
        from harness.testing import baseline

        record = self._file.record
        folder = self.config.getoption("--harness-baseline") / file_name(record.name, 80)
        owners = self.config.stash.setdefault(_BASELINE_OWNERS, {})
        if (owner := owners.setdefault(str(folder).lower(), self.path)) != self.path:
            pytest.fail(f"{owner} has the same name; give each its own `name`", pytrace=False)
        if self.config.getoption("--harness-update"):
            baseline.write_baseline(record, folder)
            return
        try:
            comparison = baseline.compare_with_baseline(record, folder)
        except harness.InputError as error:
            raise pytest.fail.Exception(f"{error}\n{_ACCEPT}", pytrace=False) from None
        if comparison.verdict != "pass":
            pytest.fail(f"{comparison.headline}\n\n{as_text(comparison)}{_ACCEPT}", pytrace=False)


def fly_controller(
    scenario: Source,
    controller: str | Mapping[str, object],
    changes: Mapping[str, object] | None = None,
    *,
    allow_lost: bool = False,
) -> Flights:
    """Fly one controller in the built-in simulator, without gates.

    `controller` is a name in the scenario, or a description such as `{"policy": "mine.onnx"}`.
    A lost episode fails the test, unless `allow_lost` leaves it to the caller.
    """
    from harness.core.errors import suggest
    from harness.jobs.api import opened
    from harness.scenario.airframe import invalid_twin

    loaded = opened(scenario, changes)
    if isinstance(controller, str) and controller not in loaded.controllers:
        raise harness.InputError(
            f"no controller '{controller}'; {suggest(controller, loaded.controllers)}"
        )
    name = controller if isinstance(controller, str) else "controller"
    only = {name: loaded.controllers[controller] if isinstance(controller, str) else controller}
    alone = harness.load(loaded, {"controllers": only, "gates": [], **(changes or {})})
    if others := [each for each in alone.controllers if each != name]:
        raise harness.InputError(f"`changes` is for '{others[0]}', but what flies is '{name}'")
    record = harness.run(alone)
    if record.error is not None:
        raise harness.RigError(record.error)
    if problem := invalid_twin(record.scenario):
        raise harness.InputError(problem)
    if record.verdict == "fail" and not allow_lost:
        raise AssertionError(record.headline)
    return record.flights[name]


@pytest.fixture(scope="session")
def fly() -> Callable[..., Flights]:
    """`fly(scenario, controller, changes)` gives per-episode `metrics`, `diverged` and `traces`."""
    return fly_controller
