"""What the dual policy claims, on episodes that it was not trained on.

python -m benchmarks.dual_policy [POLICY]
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import yaml
from torch import nn

from firmware_bridge.policy.file import cpu_session
from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.core.inputs import RateInputs
from harness.core.shipped import locate
from harness.judge.intervals import ratio_interval
from harness.learn.dual.blend import Blend
from harness.learn.dual.detection import auroc
from harness.scenario.draw import draw
from harness.scenario.load import changed, load_scenario
from harness.scenario.training import RecipeOverrides, recipe_for
from harness.tasks.rate.loop.stepped import fly_stepped
from harness.tasks.rate.training import dual as rate
from harness.tasks.rate.training.policy import RatePolicy
from harness.tasks.rate.training.recipes import RateDualRecipe

EPISODES = 64
_WIDE = {"uniform": [-30, 30]}
_CALM = {"faults.push.torque_nm": 0}
CONDITIONS: dict[str, dict[str, Any]] = {
    "calm": _CALM,
    "pushed": {"faults.push.duty_pct": 100, "faults.push.start_s": 0},
    "comes and goes": {},
    "±30 % inertia": _CALM | {"faults.inertia_error_pct": [_WIDE] * 3},
    "3 × gyro noise": _CALM | {"noise.gyro_dps": [4.02, 3.0, 4.35]},
}


@dataclass
class Dual:
    """A trained dual policy, taken apart."""

    nominal: RatePolicy
    robust: RatePolicy
    blend: Blend
    recipe: RateDualRecipe

    @staticmethod
    def load(reference: str | Path) -> "Dual":
        card = yaml.safe_load((locate("policy", reference) / "policy.yaml").read_bytes())
        scenario = load_scenario(card["scenario"])
        stored = RecipeOverrides.model_validate(card["recipe"] | {"start_from": str(reference)})
        recipe = recipe_for(scenario, stored)
        nominal, robust, blend, _ = rate.first_networks(scenario, recipe)
        return Dual(nominal, robust, blend, recipe)

    def graph(self, gate: nn.Module | None = None) -> onnx.ModelProto:
        blend = self.blend
        return rate.to_onnx(
            Blend(blend.nominal, blend.robust, blend.detector, gate or blend.gate), self.nominal
        )


class FixedGate(nn.Module):
    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, estimate: torch.Tensor) -> torch.Tensor:
        return estimate[:, :1] * 0 + self.share


class _Graph:
    """A graph in memory as a rate controller."""

    loop_hz = 500.0

    def __init__(self, graph: onnx.ModelProto) -> None:
        self._session = cpu_session(graph.SerializeToString())
        self._names = [output.name for output in graph.graph.output]
        self.extras: dict[str, Any] = {}

    def reset(self, inputs: RateInputs) -> None:
        width = self._session.get_inputs()[-1].shape[1]
        self._state = np.zeros((len(inputs.frame), width), np.float32)

    def step(self, inputs: RateInputs) -> Any:
        feeds = {name: getattr(inputs, name) for name in ("setpoint_dps", "gyro_dps", "throttle")}
        motors, self._state, *extras = self._session.run(None, feeds | {"state": self._state})
        self.extras = dict(zip(self._names[2:], extras, strict=True))
        return motors


def fly(
    graph: onnx.ModelProto, condition: str, episodes: int = EPISODES, traces: bool = False
) -> Flights:
    changes = CONDITIONS[condition] | {"episodes": episodes, "gates": []}
    scenario = changed(load_scenario("dual_push"), changes)
    return fly_stepped(draw(scenario), _Graph(graph), traces=traces)


def errors(flights: Flights) -> Floats:
    return np.where(flights.diverged, np.inf, flights.metrics["mae_dps"])


def detection_auroc(flights: Flights) -> float:
    """Over every tick of traced flights, the moments after each change included."""
    probability, torque = (
        np.concatenate([trace.signals[name] for trace in flights.traces])
        for name in ("policy.disturbance_probability", "disturbance_nm")
    )
    return auroc(probability, torque > 0)


def main() -> None:
    torch.set_num_threads(1)
    dual = Dual.load(sys.argv[1] if len(sys.argv) > 1 else "dual_nf1")
    graphs = {"nominal": dual.nominal.to_onnx(), "robust": dual.robust.to_onnx()}
    graphs["dual"] = dual.graph()
    for condition, best, other in (("calm", "nominal", "robust"), ("pushed", "robust", "nominal")):
        flown = {name: fly(graph, condition) for name, graph in graphs.items()}
        print(f"{condition}: mae_dps (motor_activity)", end="")
        for name, flights in flown.items():
            activity = flights.metrics["motor_activity"].mean()
            print(f", {name} {errors(flights).mean():.3f} ({activity:.1f})", end="")
        print()
        for name, target in ((other, "all above 1"), ("dual", "at most 1.05")):
            ratio = ratio_interval(errors(flown[name]), errors(flown[best]))
            bounds = f"{ratio.low:.3f} to {ratio.high:.3f}"
            print(f"  {name} / {best}: {ratio.value:.3f} ({bounds}; target: {target})")
    traced = fly(graphs["dual"], "comes and goes", traces=True)
    print(f"detector AUROC: {detection_auroc(traced):.4f} (target: at least 0.95)")


if __name__ == "__main__":
    main()
