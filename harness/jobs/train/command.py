"""`harness train`: claim a folder, train or resume in it, fly the result and report."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import yaml

from harness.core.errors import InputError
from harness.core.files import new_output_folder, read_text, write_whole
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.train.job import CURVES, NAME, recipe_of, request_for, train, train_several
from harness.judge.record import Record, build_record
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.rigs.outside import MotorRig
from harness.rigs.plants import MotorPlant
from harness.scenario.common import FORMAT, Format, Scenario
from harness.scenario.draw import draw
from harness.scenario.fields import Section, plain
from harness.scenario.load import changed, load_scenario, to_data, to_yaml
from harness.scenario.reading import read_model
from harness.scenario.training import Recipe, RecipeOverrides
from harness.tasks import TASKS

REQUEST, INVOCATION = "request.yaml", "order.yaml"
MOST_SEEDS = 1000


class Invocation(Section):
    """The command that began a training, and its rig: what resuming needs besides the request."""

    format: Format = FORMAT
    command: str | None = None  # a training from Python has none
    rig: str = "builtin"
    link: str | None = None


def start(
    scenario: Scenario,
    keys: Mapping[str, object],
    invocation: Invocation,
    *,
    seeds: Sequence[int] = (),
    out: Path | None = None,
    cluster: str | None = None,
    workers: int | None = None,
) -> tuple[list[Record], list[Path]]:
    """Train one policy here, or one for each seed on workers. `keys` are paths in the recipe."""
    usual = None if invocation.rig.lower() == "builtin" else _rig_recipe(scenario).algorithm
    keys = {**keys, "seed": seeds[0]} if seeds else keys
    request = changed(
        request_for(scenario, RecipeOverrides(algorithm=usual)),
        {f"controllers.{NAME}.train.{key}": value for key, value in keys.items()},
    )
    if len(seeds) > 1 or cluster or workers:
        if invocation.rig != "builtin" or invocation.link:
            raise InputError("a rig trains one seed at a time, and not on a cluster")
        return _start_seeds(request, seeds or [recipe_of(request).seed], out, cluster, workers)
    _outside_rig(request, invocation)
    folder = new_output_folder(out, f"train-{request.name}")
    write_whole(folder / REQUEST, to_yaml(request))
    write_whole(folder / INVOCATION, yaml.safe_dump(plain(invocation), allow_unicode=True))
    try:
        return [resume(folder)], [folder]
    except InputError:
        if not any((folder / begun).exists() for begun in ("tensorboard", "policy.onnx")):
            for file in list(folder.iterdir()):  # so that the corrected command may use it
                file.unlink()
            if out is None:
                folder.rmdir()
        raise


def resume(folder: Path) -> Record:
    if not (folder / INVOCATION).is_file():
        raise InputError(f"{folder}: not the folder of a training run; it has no {INVOCATION}")
    if (folder / "result.json").exists():
        raise InputError(f"{folder} is finished; to train it further, use --init {folder}")
    request = load_scenario(folder / REQUEST)
    invocation = read_model(folder / INVOCATION, Invocation)
    description = invocation.model_dump(include={"command", "rig"}, exclude_defaults=True)
    try:
        with _plant(request, invocation) as plant:
            train(request, folder, plant=plant, description=description)
        return _report(request, folder)
    except (KeyboardInterrupt, OSError):  # such as a full disk
        command = shlex.join(["harness", "train", "--resume", str(folder)])
        print(f"Interrupted. To go on: {command}", file=sys.stderr)
        raise


def _start_seeds(
    request: Scenario,
    seeds: Sequence[int],
    out: Path | None,
    cluster: str | None,
    workers: int | None,
) -> tuple[list[Record], list[Path]]:
    """One policy for each seed, in `seed-N` under one folder."""
    if len(set(seeds)) != len(seeds) or len(seeds) > MOST_SEEDS:
        raise InputError(f"give each --seed once, and at most {MOST_SEEDS} of them")
    requests = [changed(request, {f"controllers.{NAME}.train.seed": seed}) for seed in seeds]
    top = new_output_folder(out, f"train-{request.name}")
    folders = [top / f"seed-{seed}" for seed in seeds]
    records: dict[int, Record] = {}
    print("After an interruption, the same command with a new --out goes on.", file=sys.stderr)
    for position in train_several(requests, folders, cluster=cluster, workers=workers):
        write_whole(folders[position] / REQUEST, to_yaml(requests[position]))
        records[position] = _report(requests[position], folders[position])
        print(f"seed {seeds[position]} is in {folders[position]}", file=sys.stderr)
    return [records[position] for position in range(len(seeds))], folders


def _rig_recipe(scenario: Scenario) -> Recipe:
    """The task's first recipe that can train on another simulator."""
    for recipe in TASKS[scenario.task].recipes():
        if recipe.rigs:
            return recipe
    raise InputError(f"train --rig: the {scenario.task} task trains only in the built-in simulator")


def _outside_rig(request: Scenario, invocation: Invocation) -> MotorRig | None:
    """The simulator to fine-tune on, unopened, or None for the built-in one."""
    options = choose_rig(invocation.rig, link=invocation.link)
    if options.rig == "builtin":
        return None
    able, recipe = _rig_recipe(request), recipe_of(request, on_rig=True)
    if options.rig not in able.rigs:
        raise InputError(f"train --rig is for {' or '.join(able.rigs)}")
    if options.rig not in recipe.rigs or recipe.start_from is None:
        raise InputError(
            f"the {options.rig} rig flies one aircraft at a time, which is only enough to "
            f"fine-tune: give --init POLICY, and leave --algorithm at {able.algorithm}"
        )
    rig = make_rig(request, options)
    assert isinstance(rig, MotorRig)
    return rig


@contextmanager
def _plant(request: Scenario, invocation: Invocation) -> Iterator[MotorPlant | None]:
    rig = _outside_rig(request, invocation)
    if rig is None:
        yield None
    else:
        with rig:
            yield cast(MotorPlant, rig.plant())


def _report(request: Scenario, folder: Path) -> Record:
    """Fly the policy's ONNX file on the scenario's scored episodes, which training never saw."""
    references = {name: spec for name, spec in request.controllers.items() if name != NAME}
    baselines = references or recipe_of(request).baselines
    controllers = {NAME: {"policy": folder.resolve()}, **baselines}
    scenario = changed(request, {"controllers": controllers})
    episodes = draw(scenario)
    with make_rig(scenario) as rig:
        flights = {name: rig.fly(episodes, name) for name in controllers}
    record = build_record(
        request.name,
        "train",
        flights,
        [],
        scenario=to_data(scenario),
        provenance=provenance(scenario),
        parameters=episodes.drawn,
        details={
            "policy": yaml.safe_load(read_text(folder / "policy.yaml", 10)),
            "curves": json.loads(read_text(folder / CURVES, 100)),
        },
        headline="Trained; a scenario flies it by naming this folder as its `policy`.",
        only_shown=flights.keys() - {NAME},
    )
    publish(record, folder)
    return record
