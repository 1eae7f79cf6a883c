"""The steps of a dual policy's training that are the same for every task."""

from pydantic import JsonValue
from torch import nn

from harness.learn.checkpoint import read_tensors
from harness.learn.dual.blend import Blend, BlendGate
from harness.learn.dual.detection import detector_auroc, log_flights, train_detector, train_gate
from harness.learn.dual.detector import Detector
from harness.learn.dual.disturbances import DisturbanceProfile
from harness.learn.policy_folder import load_weights, weights_file
from harness.learn.recipes import DualRecipe, DualStages
from harness.learn.session import TrainingSession


def new_blend(
    nominal: nn.Module, robust: nn.Module, detector: Detector, recipe: DualRecipe
) -> tuple[Blend, bool]:
    """The whole network, and whether `start_from` was a dual policy that has filled all of it.

    Any other policy to start from is the nominal one's beginning, and is the task's to load.
    """
    blend, start = Blend(nominal, robust, detector, BlendGate(recipe.dual.gate)), recipe.start_from
    if start and "gate.linear.bias" in read_tensors(weights_file(start))[0]:
        load_weights(blend, start)
        return blend, True
    return blend, False


def train_detector_and_gate(
    session: TrainingSession, blend: Blend, profile: DisturbanceProfile, stages: DualStages
) -> dict[str, JsonValue]:
    """Returns facts for policy.yaml."""
    if stages.detector_updates:
        logged = log_flights(blend, profile, stages.logged_steps, session.seed("logs"))
        session.log(logged.disturbed.numel())
        train_detector(session, blend.detector, logged, stages.detector_updates)
    train_gate(session, blend, profile, stages.gate_generations)
    held_out = log_flights(blend, profile, stages.logged_steps // 10, session.seed("unseen"))
    return {
        "detector": {
            "parameters": sum(each.numel() for each in blend.detector.parameters()),
            "held_out_auroc": round(detector_auroc(blend.detector, held_out), 4),
        }
    }
