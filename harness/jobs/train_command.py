"""`harness train`: claim a folder, train or resume in it, fly the result and report."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import yaml

from harness.core.errors import InputError
from harness.core.files import new_output_folder, read_text, write_whole
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.train import CURVES, NAME, request_for, settings_of, train, train_several
from harness.jobs.trainers import algorithms_for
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
from harness.scenario.training import TrainSettings

REQUEST, ORDER = "request.yaml", "order.yaml"
MOST_SEEDS = 1000


class Order(Section):
    """What resuming needs besides the request."""

    format: Format = FORMAT
    command: str
    rig: str = "builtin"
    link: str | None = None


def make_request(scenario: Scenario, recipe: Mapping[str, Any], rig: str = "builtin") -> Scenario:
    """`recipe` maps dotted keys of `TrainSettings` to values."""
    usual = algorithms_for(scenario.task)[0] if rig.lower() == "builtin" else "backprop"
    keys = {"algorithm": usual, **recipe}
    first = request_for(scenario, TrainSettings(algorithm=algorithms_for(scenario.task)[0]))
    request = changed(first, {f"controllers.{NAME}.train.{key}": keys[key] for key in keys})
    return request_for(request, settings_of(request))


def start(request: Scenario, order: Order, out: Path | None) -> tuple[Record, Path]:
    _outside_rig(request, order)
    folder = new_output_folder(out, f"train-{request.name}")
    write_whole(folder / REQUEST, to_yaml(request))
    write_whole(folder / ORDER, yaml.safe_dump(plain(order), allow_unicode=True))
    try:
        return resume(folder), folder
    except InputError:
        if not any((folder / begun).exists() for begun in ("tensorboard", "policy.onnx")):
            for file in list(folder.iterdir()):  # so that the corrected command may use it
                file.unlink()
            if out is None:
                folder.rmdir()
        raise


def resume(folder: Path) -> Record:
    if not (folder / ORDER).is_file():
        raise InputError(f"{folder}: not the folder of a training run; it has no {ORDER}")
    if (folder / "result.json").exists():
        raise InputError(f"{folder} is finished; to train it further, use --init {folder}")
    request, order = load_scenario(folder / REQUEST), read_model(folder / ORDER, Order)
    where: dict[str, Any] = {} if order.rig == "builtin" else {"rig": order.rig}
    try:
        with _plant(request, order) as plant:
            train(request, folder, plant=plant, command=order.command, **where)
        return _report(request, folder)
    except (KeyboardInterrupt, OSError):  # such as a full disk
        command = shlex.join(["harness", "train", "--resume", str(folder)])
        print(f"Interrupted. To go on: {command}", file=sys.stderr)
        raise


def start_seeds(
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


def _outside_rig(request: Scenario, order: Order) -> MotorRig | None:
    """The simulator to fine-tune on, unopened, or None for the built-in one."""
    options, settings = choose_rig(order.rig, link=order.link), settings_of(request)
    if options.rig == "builtin":
        return None
    if options.rig not in ("gymfc", "airsim") or request.task != "rate_tracking":
        raise InputError("train --rig is for rate tracking on gymfc or airsim")
    if settings.algorithm != "backprop" or settings.start_from is None:
        raise InputError(
            f"the {options.rig} rig flies one aircraft at a time, which is only enough to "
            "fine-tune: give --init POLICY, and leave --algorithm at backprop"
        )
    rig = make_rig(request, options)
    assert isinstance(rig, MotorRig)
    return rig


@contextmanager
def _plant(request: Scenario, order: Order) -> Iterator[MotorPlant | None]:
    rig = _outside_rig(request, order)
    if rig is None:
        yield None
    else:
        with rig:
            yield cast(MotorPlant, rig.plant())


def _report(request: Scenario, folder: Path) -> Record:
    """Fly the policy's ONNX file on the scenario's scored episodes, which training never saw."""
    controllers: dict[str, Any] = {NAME: {"policy": folder.resolve()}}
    if request.task == "rate_tracking":
        controllers["betaflight"] = {"betaflight": "defaults"}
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
        headline=f"Trained; `harness run` judges it as {{policy: {folder}}}.",
        only_shown=flights.keys() - {NAME},
    )
    publish(record, folder)
    return record
