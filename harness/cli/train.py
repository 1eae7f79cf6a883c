"""`harness train`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import (
    ClusterOption,
    JsonOption,
    LinkOption,
    OutOption,
    SetOption,
    WorkersOption,
    new_app,
)
from harness.core.errors import InputError

app = new_app()


@app.command()
def train(
    scenario: Annotated[
        str | None, typer.Argument(metavar="SCENARIO", help="A scenario file, or a shipped name.")
    ] = None,
    algorithm: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the task's first, such as raearl.")
    ] = None,
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", help="Repeat it to train several side by side.")
    ] = None,
    steps: Annotated[
        str | None, typer.Option(metavar="COUNT", help="Environment steps, such as 2e6.")
    ] = None,
    init: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Start from this policy's weights.")
    ] = None,
    recipe: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Any key of the recipe, as in adversary.count=3."),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="cpu|cuda",
            help="Of a warm start by back-propagation; the rest is on the CPU.",
        ),
    ] = None,
    sets: SetOption = None,
    rig: Annotated[str, typer.Option(help="Fine-tune on gymfc or airsim.")] = "builtin",
    link: LinkOption = None,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    resume: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Go on with an interrupted training.")
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a policy. The output folder is the policy, and holds a report of the training.

    Ctrl-C saves a checkpoint. `tensorboard --logdir FOLDER` shows the curves as they grow.
    """
    from harness.jobs.train import command as job
    from harness.scenario.load import load_scenario
    from harness.scenario.reading import parse_yaml

    options: dict[str, Sequence[str | int | None]] = {
        "--algorithm": [algorithm],
        "--seed": seeds or [],
        "--steps": [steps],
        "--init": [init],
        "--device": [device],
        "--recipe": recipe or [],
        "--set": sets or [],
        "--rig": [] if rig == "builtin" else [rig],
        "--link": [link],
    }
    words = [
        str(word)
        for option, values in options.items()
        for value in values
        if value is not None
        for word in (option, value)
    ]
    if resume is not None:
        if words or scenario or out or cluster or workers:
            raise InputError("--resume takes its scenario, options and output from its folder")
        finish([job.resume(resume)], [resume], as_json)
    if scenario is None:
        raise InputError("name a scenario, as in: harness train train_nf1")

    keys = {}
    for assignment in [*(recipe or []), *([] if steps is None else [f"steps={steps}"])]:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--recipe {assignment}: expected KEY=VALUE, as in adversary.count=3")
        keys[key.strip()] = parse_yaml(text, f"--recipe {assignment}", numbered=False)
    named = {"algorithm": algorithm, "start_from": init, "device": device}
    keys |= {key: value for key, value in named.items() if value is not None}
    command = shlex.join(["harness", "train", scenario, *words])
    records, folders = job.start(
        load_scenario(scenario, sets or []),
        keys,
        job.Invocation(command=command, rig=rig, link=link),
        seeds=seeds or (),
        out=out,
        cluster=cluster,
        workers=workers,
    )
    finish(records, folders, as_json)
