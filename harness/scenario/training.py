"""Training recipes: the keys that all have, and how a scenario's `train:` changes one."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError
from pydantic.fields import FieldInfo

from harness.core.errors import require_extra, suggest
from harness.core.shipped import Located
from harness.scenario.fields import KeyProblem, Location, Section
from harness.tasks import TASKS

if TYPE_CHECKING:
    from harness.learn.policy_folder import TrainingResult
    from harness.learn.session import TrainingSession
    from harness.scenario.common import Scenario

StepCount = Annotated[int, Field(ge=0, le=10**11)]
Share = Annotated[float, Field(ge=0, le=1)]
Overrides = Mapping[str, JsonValue]
_Section = TypeVar("_Section", bound=Section)


class RecipeOverrides(BaseModel):
    """An algorithm, and any keys of its recipe that differ from the defaults."""

    model_config = ConfigDict(
        extra="allow", frozen=True, defer_build=True, use_attribute_docstrings=True
    )

    algorithm: str | None = None
    """By default the task's first, or on a twin `backprop`. Each task has its own other keys."""
    start_from: Annotated[str, AfterValidator(Located)] | None = None
    """A shipped policy's name, or a policy folder."""


class Recipe(Section):
    """All the settings of one algorithm on one task. `Task.recipes` holds the defaults.

    Importing a recipe must not import torch, so `train` imports its trainer when it is called.
    """

    extras: ClassVar[str] = "train"  # of quad-harness, which training needs
    uses_gpu: ClassVar[bool] = False
    rigs: ClassVar[tuple[str, ...]] = ()  # other simulators on which it can fine-tune
    baselines: ClassVar[Overrides] = {}  # controllers that the report shows beside the policy

    algorithm: str
    """Each default in this table is that of the first algorithm that has the key."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The same seed gives the same weights on the same machine and versions."""
    steps: StepCount
    """Environment steps that the controller learns from, after any warm start."""
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    """The controller's."""
    start_from: str | None = None
    """A shipped policy's name, or a policy folder."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where a warm start by back-propagation runs."""

    def train(self, session: "TrainingSession") -> "TrainingResult":
        raise NotImplementedError

    def defaults_for(self, scenario: "Scenario", *, fine_tuning: bool, on_rig: bool) -> Overrides:
        """Defaults that depend on the scenario, on `start_from` being given, or on the rig."""
        return {}

    def is_first_for(self, scenario: "Scenario") -> bool:
        """Whether this scenario's default is this recipe, and not the task's first."""
        return False

    def references(self, scenario: "Scenario") -> list[str]:
        """The scenario's controllers that training measures itself by. It ignores the others."""
        return []

    def check(self, scenario: "Scenario", *, on_rig: bool) -> None:
        """Raise `KeyProblem` for settings that do not suit each other, the scenario or the rig."""

    def require_libraries(self) -> None:
        require_extra(self.extras, "torch", "onnx", "safetensors", "tensorboard", "filelock")


def recipe_for(
    scenario: "Scenario", written: RecipeOverrides, at: Location = (), *, on_rig: bool = False
) -> Recipe:
    """The task's recipe with what the user wrote. Problems are blamed on the keys under `at`."""
    recipes = {recipe.algorithm: recipe for recipe in TASKS[scenario.task].recipes()}
    in_order = sorted(recipes, key=lambda name: not recipes[name].is_first_for(scenario))
    name = (written.algorithm or next(iter(in_order), "")).lower().replace("-", "_")
    where = f"the {scenario.task} task"
    if not recipes:
        raise KeyProblem(at, f"{where} has no recipe for training a policy")
    if name not in recipes:
        # Another task's algorithm is not a misspelling of one of these.
        elsewhere = any(name == one.algorithm for task in TASKS.values() for one in task.recipes())
        hint = suggest("" if elsewhere else name, recipes)
        problem = f"'{name}' does not train for {where}; {hint}"
        raise KeyProblem((*at, "algorithm"), problem)

    def updated(section: _Section, changes: Overrides, path: tuple[str, ...] = ()) -> _Section:
        values = dict(section)
        for key, value in changes.items():
            old = values.get(key)
            if isinstance(value, dict) and isinstance(old, Section):
                values[key] = updated(old, value, (*path, key))
            elif value is None or value == {}:
                continue
            elif key in values and not (isinstance(value, dict) and old is None):
                values[key] = value
            else:
                unused = ".".join(
                    [*path, key, *(list(value)[:1] if isinstance(value, dict) else ())]
                )
                hint = suggest(key, [each for each in values if each != key])
                problem = f"{name} has no use for `{unused}` in {where}; {hint}"
                raise KeyProblem((*at, *path, key), problem)
        try:
            return section.model_validate(values)
        except ValidationError as error:
            moved = [each | {"loc": (*at, *path, *each["loc"])} for each in error.errors()]
            raise ValidationError.from_exception_data(error.title, moved) from None  # type: ignore[arg-type]

    recipe = recipes[name]
    defaults = recipe.defaults_for(scenario, fine_tuning=bool(written.start_from), on_rig=on_rig)
    recipe = updated(updated(recipe, defaults), dict(written) | {"algorithm": name})
    try:
        if recipe.device == "cuda" and not recipe.uses_gpu:
            problem = "--device cuda is for a warm start by back-propagation"
            raise KeyProblem(("device",), f"{name} trains for {where} on the CPU only; {problem}")
        recipe.check(scenario, on_rig=on_rig)
    except KeyProblem as problem:
        raise KeyProblem((*at, *problem.location), str(problem)) from None
    return recipe


def recipe_keys(recipes: Iterable[Section]) -> dict[str, FieldInfo]:
    """Every dotted key of some recipes, with the default of the first one that has it."""
    keys: dict[str, FieldInfo] = {}
    for recipe in recipes:
        for name, value in recipe:
            if isinstance(value, Section):
                for key, field in recipe_keys([value]).items():
                    keys.setdefault(f"{name}.{key}", field)
            elif not any(key.partition(".")[0] == name for key in keys):
                keys[name] = copy(type(recipe).model_fields[name])
                keys[name].default = value
    return keys
