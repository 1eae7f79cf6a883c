"""The shipped position policy, and the trainer that made it."""

from pathlib import Path

import numpy as np
import pytest

from harness.controllers.base import load_controller
from tests.tasks.position.pilots import flown, position

LEARNED = {"it": {"policy": "raearl_position"}}


@pytest.mark.parametrize("airframe", ["crazyflie", "five_inch", "x500"])
def test_the_shipped_policy_tracks_on_each_aircraft_and_is_calm_with_delay(airframe):
    spread = {"latency_ms": {"uniform": [1, 16]}, "trajectory__period_s": {"uniform": [3.5, 5.5]}}
    flights = flown(controllers=LEARNED, airframe=airframe, episodes=64, **spread)
    assert not flights.diverged.any()
    assert flights.metrics["position_rms_m"].max() < 0.06  # half of RAPTOR's least
    assert flights.metrics["oscillation_dps"].max() < 20


def test_the_shipped_policy_warns_of_aircraft_that_it_was_not_trained_for():
    def warnings(**keys):
        return " ".join(load_controller(position(controllers=LEARNED, **keys), "it").warnings)

    assert not any(warnings(airframe=name) for name in ("crazyflie", "five_inch", "x500"))
    assert "rotor_lag_ms is 12" in warnings(airframe__rotor__lag_ms=12)


def test_the_model_of_the_warm_start_predicts_how_the_simulator_answers_a_command():
    torch = pytest.importorskip("torch")
    from harness.tasks.position.training.backprop import MODELLED, StepModel
    from harness.tasks.position.training.environment import TrainingFlights

    scenario = position(latency_ms=6, trajectory={"kind": "hover"}, sensors__rotor_rpm__noise_pct=0)

    def after(change):
        flights = TrainingFlights(scenario, 8, 0, any_aircraft=True)
        model = StepModel(flights.world)
        predicted = torch.cat([flights.seen()[name] for name in MODELLED], 1)
        motors = model.commands[0] + torch.tensor(change)
        for _ in range(15):
            flights.fly(motors)
            predicted = model(predicted, motors)
        return np.array([torch.cat([flights.seen()[name] for name in MODELLED], 1), predicted])

    real, predicted = after([0.012, 0.006, 0.002, 0]) - after([0.0] * 4)
    for columns in (slice(3, 6), slice(7, 10), slice(10, 13), slice(13, 17)):
        miss = np.linalg.norm((real - predicted)[:, columns], axis=1)
        assert (miss < 0.25 * np.linalg.norm(real[:, columns], axis=1)).all()


def test_a_short_training_lowers_the_error_on_episodes_that_it_has_not_seen(cli, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("harness.tasks.position.training.backprop.WINDOW", 50)

    def error_m(updates):
        recipe = ("envs=16", f"warm_start_steps={16 * 50 * updates}", "steps=1")
        keys = [word for each in recipe for word in ("--recipe", each)]
        fast = ("--set", "trajectory.period_s=3.5", "--set", "gates=[]")
        done = cli("train", "position_figure_eight", *fast, *keys, "--out", updates)
        assert done.returncode == 0, done.stderr
        policy = {"it": {"policy": Path(str(updates)).resolve()}}
        flights = flown(controllers=policy, trajectory__period_s=3.5, seed=9)
        assert not flights.diverged.any()
        return flights.metrics["position_rms_m"]

    assert error_m(30).max() < 0.92 * error_m(1).min()
