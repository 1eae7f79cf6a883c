"""The figures of an aircraft that decide whether a position policy was trained for it."""

from firmware_bridge.policy.envelope import Envelope
from harness.scenario.draw import draw
from harness.sim.aircraft import loaded_mass, thrust_to_weight
from harness.sim.envelope import DRAWS, spans
from harness.tasks.position.scenario import PositionScenario
from harness.tasks.position.training.family import on_any_aircraft


def position_envelope(scenario: PositionScenario, any_aircraft: bool = False) -> Envelope:
    """The span of each figure over a scenario's aircraft, or over those that replace them."""
    episodes = draw(scenario, range(DRAWS))
    if any_aircraft:
        episodes = on_any_aircraft(episodes)
    return spans(
        {
            "mass_g": 1000 * loaded_mass(episodes).mass_kg,
            "thrust_pct_of_weight": 100 * thrust_to_weight(episodes),
            "rotor_lag_ms": episodes.value("airframe.rotor.lag_ms"),
        }
    )
