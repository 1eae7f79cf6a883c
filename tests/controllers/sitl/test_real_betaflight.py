"""Real builds of Betaflight SITL, named in HARNESS_BETAFLIGHT_SITL with colons between them."""

import os

import numpy as np
import pytest

import harness
from harness.rigs.builtin import fly_scenario

BINARIES = [path for path in os.environ.get("HARNESS_BETAFLIGHT_SITL", "").split(":") if path]
EPISODES, STEPS = 8, 14_000
MODELS = {"4.5": "defaults", "2025.12": "defaults_2025_12", "2026.6": "defaults_2026_6"}

pytestmark = pytest.mark.skipif(not BINARIES, reason="needs HARNESS_BETAFLIGHT_SITL=BINARY[:…]")


def fly(controller):
    changes = {"episodes": EPISODES, "gates": [], "controllers": {"it": controller}}
    scenario, before = harness.load("payload_163g", changes), os.times()
    flights = fly_scenario(scenario)["it"]
    return flights, EPISODES * STEPS / (sum(os.times()[:4]) - sum(before[:4]))


@pytest.mark.parametrize("binary", BINARIES)
def test_it_repeats_and_flies_as_the_model_does(binary):
    entry = {"firmware": "betaflight", "binary": binary}
    (first, _), (second, steps_per_cpu_s) = fly(entry), fly(entry)
    for name, values in first.metrics.items():
        np.testing.assert_array_equal(values, second.metrics[name])
    version = first.facts["betaflight_version"]
    model, _ = fly({"betaflight": MODELS[version.rpartition(".")[0]]})
    real_dps, model_dps = (each.metrics["mae_dps"].mean() for each in (first, model))
    print(f"\n{version}: {real_dps:.3f}, model {model_dps:.3f}; {steps_per_cpu_s:,.0f} steps/CPU-s")
    assert real_dps == pytest.approx(model_dps, rel=0.03)
    assert steps_per_cpu_s > 15_000
