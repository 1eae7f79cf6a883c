"""The rate policy's guarantees, which hold for any weights, and the gradient that trains it."""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.shipped import locate
from harness.learn.policy_folder import load_weights
from harness.scenario.load import load_scenario
from harness.tasks.rate.training.adjoint import GradientTape
from harness.tasks.rate.training.environment import RateEnvironment
from harness.tasks.rate.training.filters import FEATURES, MIX, STATE, FilterBank
from harness.tasks.rate.training.policy import IDLE, RatePolicy, mix
from harness.tasks.rate.training.trainer import authority_dps

INPUTS = ("setpoint_dps", "gyro_dps", "throttle", "state")


@pytest.fixture(scope="module")
def policy():
    policy = RatePolicy(1000)
    load_weights(policy.network, "raearl_nf1")
    return policy


@pytest.fixture(scope="module")
def shipped():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = locate("policy", "raearl_nf1") / "policy.onnx"
    session = onnxruntime.InferenceSession(path, options)
    return lambda *inputs: session.run(
        None, dict(zip(INPUTS, map(np.asarray, inputs), strict=True))
    )


def respond(controller, setpoint, gyro, throttle):
    state, motors = torch.zeros(setpoint.shape[1], STATE), []
    with torch.no_grad():
        for inputs in zip(setpoint, gyro, throttle, strict=True):
            command, state = controller(*inputs, state)
            motors.append(np.asarray(command))
    return np.array(motors)


@pytest.fixture(scope="module")
def wander():
    """Setpoint, gyro and throttle for 40 ticks of 5 episodes."""
    random = torch.Generator().manual_seed(0)
    setpoint, gyro = torch.randn(2, 40, 5, 3, generator=random).cumsum(1)
    return setpoint, gyro, torch.rand(1, 5, 1, generator=random).expand(40, 5, 1)


def test_the_shipped_graph_is_its_weights_in_todays_code(policy, shipped, wander):
    assert respond(shipped, *wander) == pytest.approx(respond(policy, *wander), abs=1e-4)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=8, max_size=8))
def test_any_finite_input_gives_motors_in_range(shipped, numbers):
    row = np.array([numbers], np.float32)
    state = np.repeat(row[:, 7:], STATE, axis=1)
    for _ in range(3):
        motors, state = shipped(row[:, :3], row[:, 3:6], row[:, 6:7], state)
        assert ((motors >= np.float32(IDLE)) & (motors <= 1)).all()
        assert np.abs(state).max() <= 1


@pytest.mark.parametrize(
    ("signs", "order"), [((-1, 1, -1), [2, 3, 0, 1]), ((1, -1, -1), [1, 0, 3, 2])]
)
def test_a_mirrored_flight_gets_mirrored_motors(policy, wander, signs, order):
    setpoint, gyro, throttle = wander
    mirrored = respond(policy, setpoint * torch.tensor(signs), gyro * torch.tensor(signs), throttle)
    assert mirrored[..., order] == pytest.approx(respond(policy, *wander), abs=1e-4)


def test_at_rest_the_motors_are_the_throttle(policy, wander):
    throttle, still = wander[2], torch.zeros(40, 5, 3)
    wanted = IDLE + (1 - IDLE) * throttle.expand(40, 5, 4).numpy()
    assert respond(policy, still, still, throttle) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("throttle", "mean"), [(0.0, 0.255), (0.5, 0.5275), (1.0, 0.8)])
def test_the_mixer_moves_the_mean_only_as_far_as_it_must(throttle, mean):
    motors = mix(torch.tensor([[0.2, 0, 0]]), torch.tensor([[throttle]]))[0].numpy()
    assert motors == pytest.approx(mean + 0.2 * MIX[0])


def test_the_filters_mean_the_same_at_any_loop_rate():
    def after_90_ms(loop_hz):
        filters, state = FilterBank(loop_hz), torch.zeros(1, STATE)
        for _ in range(round(0.09 * loop_hz)):
            features = filters(state, torch.full((1, 3), 10.0), torch.zeros(1, 3), torch.ones(1, 1))
            state[:, :FEATURES] = features
        return features.numpy()

    assert after_90_ms(1000 / 3) == pytest.approx(after_90_ms(2000), rel=0.15, abs=2e-5)


def test_authority_is_the_same_for_either_propeller_direction_and_falls_with_inertia():
    def authority(*sets):
        return authority_dps(load_scenario("robustness", ["payload.mass_g=0", *sets]))

    assert authority("airframe.yaw_reversed=true") == pytest.approx(authority(), rel=0.05)
    assert authority("faults.inertia_error_pct=100") == pytest.approx(authority() / 2, rel=0.05)


@pytest.mark.parametrize(
    "sets", [["latency_ms=0"], ["latency_ms=4"], ["loop_hz=500", "latency_ms=2"]]
)
def test_the_gradient_matches_finite_differences_of_the_simulator(sets):
    scenario = load_scenario("robustness", ["noise.motor_pct=0", "payload.mass_g=100", *sets])
    random = torch.Generator().manual_seed(0)
    ticks, envs = 40, 8
    motors = (0.25 + 0.01 * torch.randn(ticks, envs, 4, generator=random)).requires_grad_()
    nudge = 0.003 * torch.randn(1, envs, 4, generator=random)
    weights = torch.randn(envs, 3, generator=random)

    def loss(commands):
        tape, total, gyro = (
            GradientTape(RateEnvironment(scenario, envs, 0), ticks, 1e9),
            0,
            torch.zeros(1),
        )
        for command in commands:
            gyro, error = tape.step(command + 0 * gyro.sum())  # as a controller chains the ticks
            total = total + (weights * error).sum(1)
        return total

    loss(motors).sum().backward()
    measured = (loss(motors.detach() + nudge) - loss(motors.detach() - nudge)) / 2
    predicted = (motors.grad * nudge).sum((0, 2))
    assert (predicted - measured).norm() < 0.05 * measured.norm()


@pytest.mark.parametrize("throttle", [0, 0.3, 1])
def test_a_large_lasting_error_is_always_pushed_against(shipped, throttle):
    random = torch.Generator().manual_seed(0)
    setpoint = 670 * (2 * torch.rand(200, 3, generator=random) - 1)
    axis = torch.arange(200) % 3
    size = torch.logspace(2.3, 3.2, 200) * (-1) ** torch.arange(200)
    gyro = setpoint - size[:, None] * torch.eye(3)[axis]
    held = (
        each.expand(400, 200, -1) for each in (setpoint, gyro, torch.full((1, 1), float(throttle)))
    )
    commands = respond(shipped, *held)[-1] @ MIX.T / 4
    assert (commands[np.arange(200), axis] * size.sign().numpy() > 0.05).all()
