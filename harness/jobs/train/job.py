"""Train a policy for a scenario, into a folder that is then a policy.

A request is the scenario with the controller `{train: OVERRIDES}`, and only those others that the
recipe refers to. In that form it is checked, saved for resuming, hashed for the cache and sent to a
cluster like any other scenario.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

from harness.controllers.train import TrainSpec
from harness.core.errors import InputError
from harness.core.files import cache_folder, write_whole
from harness.jobs.cluster.bundle import fingerprint
from harness.jobs.cluster.pool import open_pool
from harness.scenario.common import Scenario
from harness.scenario.fields import KeyProblem, plain
from harness.scenario.load import changed
from harness.scenario.training import Recipe, RecipeOverrides, recipe_for

if TYPE_CHECKING:
    from harness.rigs.plants import MotorPlant

NAME = "trained"  # the controller of a request
CURVES = "curves.json"
_RESULTS = (CURVES, "weights.safetensors", "policy.yaml", "policy.onnx")  # policy.onnx is last


def request_for(scenario: Scenario, overrides: RecipeOverrides) -> Scenario:
    """Check that this recipe can train for this scenario, and join the two."""
    trained = {NAME: {"train": overrides}}
    request = changed(scenario, {"gates": [], "controllers": trained})
    recipe = recipe_of(request)
    recipe.require_libraries()
    kept = {name: scenario.controllers[name] for name in recipe.references(scenario)}
    return changed(request, {"controllers": kept | trained}) if kept else request


def recipe_of(request: Scenario, *, on_rig: bool = False) -> Recipe:
    spec = request.controllers.get(NAME)
    overrides = spec.train if isinstance(spec, TrainSpec) else None
    if overrides is None:
        raise InputError(f"{request.name}: there is no controllers.{NAME}.train to follow")
    try:
        return recipe_for(request, overrides, on_rig=on_rig)
    except KeyProblem as problem:  # with the rig; loading has found any other
        raise InputError(str(problem)) from None


def train(
    request: Scenario,
    folder: Path,
    *,
    plant: "MotorPlant | None" = None,
    quiet: bool = False,
    wait: bool = False,
    description: Mapping[str, str] | None = None,
) -> None:
    """Train into `folder`, going on from its checkpoints. `description` goes in policy.yaml."""
    from harness.learn.policy_folder import write_policy
    from harness.learn.session import TrainingSession

    recipe = recipe_of(request, on_rig=plant is not None)
    with _alone_in(folder, wait):
        if (folder / "policy.onnx").exists():
            return
        session = TrainingSession(request, recipe.seed, folder, plant=plant, quiet=quiet)
        trained = recipe.train(session)
        write_whole(folder / CURVES, json.dumps(session.curves))
        write_policy(
            folder,
            trained,
            scenario=request.name,
            cost={"steps": session.steps, "cpu_s": round(session.cpu_s, 1)},
            versions={name: version(name) for name in ("quad-harness", "torch")},
            **(description or {}),
        )
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)


def trained_policy(scenario: Scenario, overrides: RecipeOverrides, *, quiet: bool = True) -> Path:
    """The folder of this recipe's policy, trained on first use and then kept in the cache.

    An interrupted training goes on from its last checkpoint.
    """
    # With every default spelt out, so that two ways of writing one recipe share a policy.
    request = request_for(scenario, _spelt_out(request_for(scenario, overrides)))
    # These choose and label the scored episodes, which training does not use.
    unlabelled = {"name": NAME, "description": "", "episodes": 1, "first_episode": 0}
    key = fingerprint(request.model_copy(update=unlabelled), _libraries())
    folder = cache_folder("policies") / key[:24]
    if not (folder / "policy.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        train(request, folder, quiet=quiet, wait=True)
    return folder


def train_several(
    requests: Sequence[Scenario],
    folders: Sequence[Path],
    *,
    cluster: str | None = None,
    workers: int | None = None,
) -> Iterator[int]:
    """Train side by side, yielding each request's position once its folder is a policy.

    Each worker trains in its own cache, so the same call goes on where an interrupted one stopped.
    """
    with open_pool(cluster, workers) as pool:
        tasks = {position: (request,) for position, request in enumerate(requests)}
        for position, files in pool.map(_trained_files, tasks):
            folders[position].mkdir(parents=True, exist_ok=True)
            for name in _RESULTS:
                write_whole(folders[position] / name, files[name])
            yield position


def _spelt_out(request: Scenario) -> RecipeOverrides:
    return RecipeOverrides.model_validate(plain(recipe_of(request)))


def _trained_files(request: Scenario) -> dict[str, bytes]:
    folder = trained_policy(request, _spelt_out(request))
    return {name: (folder / name).read_bytes() for name in _RESULTS}


def _libraries() -> dict[str, str]:
    """The versions of those that hold a training's arithmetic, random draws or physics."""
    versions = {}
    for name in ("torch", "numpy", "numba", "gymnasium", "mujoco"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@contextmanager
def _alone_in(folder: Path, wait: bool) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".training", timeout=-1 if wait else 0))
        except Timeout:
            raise InputError(f"another process is training in {folder}") from None
        yield
