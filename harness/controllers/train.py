"""The kind `train`: a recipe, which is replaced by the policy that it trains before a flight."""

from pathlib import Path

from harness.controllers.base import Interface, LoadedController
from harness.core.errors import InputError
from harness.core.files import read_bytes
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.files import FILE_LIMIT_MB, Packed, PolicyKey
from harness.scenario.training import RecipeOverrides, recipe_for


class _StartKey(PolicyKey):
    def pack(self, reference: str) -> Packed:
        """Training goes on from the weights beside an ONNX file."""
        packed, weights = super().pack(reference), Path(reference).with_name(self.in_folder[-1])
        if not (Path(reference).is_file() and weights.is_file()):
            return packed
        beside = {weights.name: read_bytes(weights, FILE_LIMIT_MB)}
        return Packed(packed.reference, {**packed.files, **beside})


class TrainSpec(ControllerSpec):
    kind = "train"
    file_keys = (_StartKey("train", "start_from"),)

    train: RecipeOverrides
    """A policy trained on first use, and cached."""

    @property
    def loads(self) -> bool:
        return False

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        recipe_for(scenario, self.train, (*at, self.kind))

    def load(self, interface: Interface) -> LoadedController:
        raise InputError("it must be trained before it can fly")
