import numpy as np
import pytest
import torch
import yaml

from firmware_bridge.delivery import ACTION_LIMITS
from firmware_bridge.policy.file import open_policy
from harness.controllers.base import load_controller
from harness.controllers.onnx import OnnxController, PolicySpec
from harness.core.errors import InputError
from harness.jobs.train.job import request_for, train
from harness.learn.maddpg import trainer as maddpg
from harness.learn.offpolicy.replay import ReplayBuffer
from harness.learn.policy_folder import load_weights, to_onnx
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.scenario.training import RecipeOverrides, recipe_for
from harness.tasks.delivery.interface import INTERFACE
from harness.tasks.delivery.loop import fly as fly_delivery
from harness.tasks.delivery.training import trainer
from harness.tasks.delivery.training.experience import DeliveryTrainingEnv, fly
from harness.tasks.delivery.training.networks import DroneActor, DronePolicy, TeamCritic
from harness.tasks.delivery.training.recipes import VARIANTS
from harness.tasks.delivery.world import DeliveryWorld

SCENARIO = load_scenario("delivery")


def sample(replay, episodes):
    return DeliveryTrainingEnv(SCENARIO, None, True, 0).sample(replay, episodes, 1)[0]


@pytest.fixture(scope="module")
def actor():
    torch.set_num_threads(1)
    shipped = DroneActor(recurrent=True)
    load_weights(shipped, "rmaddpg_delivery")
    return shipped


@pytest.fixture(scope="module")
def replay(actor):
    """Episodes of many lengths, flown without noise."""
    kept = ReplayBuffer(200)
    fly(
        actor,
        DeliveryTrainingEnv(
            load_scenario("delivery", ["distance_m={uniform: [3, 45]}"]), actor, True, 1
        ).episodes(0, 200),
        kept,
    )
    assert kept.fields["length"].min() < 8 and kept.fields["length"].max() > 20
    return kept


def test_the_onnx_policy_equals_the_torch_one_over_whole_episodes(actor):
    world, policy = DeliveryWorld(draw(SCENARIO, range(200))), DronePolicy(actor)
    exported = load_controller(SCENARIO, "rmaddpg").start()
    exported.reset({"observation": world.observation.reshape(400, -1)})
    state = torch.zeros(400, actor.state_size)
    while len(world.flying):
        rows = (2 * world.flying[:, None] + (0, 1)).ravel()
        observation = world.observation.reshape(400, -1)[rows]
        with torch.no_grad():
            expected, state[rows] = policy(torch.from_numpy(observation), state[rows])
        action = exported.step({"observation": observation}, rows)
        assert np.abs((action - expected.numpy()) / ACTION_LIMITS).max() < 1e-4
        world.step(action.reshape(-1, 2, 3))
    assert world.steps > 10


def test_the_actor_that_learns_is_the_actor_that_flies(actor, replay):
    batch = sample(replay, 100)
    assert torch.allclose(actor(batch.actor_input)[:, :6].tanh(), batch.action, atol=1e-4)


def test_in_training_an_action_depends_only_on_that_drones_past(actor, replay):
    steps = sample(replay, 20).actor_input
    inputs = {
        name: getattr(steps, name).requires_grad_() for name in ("features", "truth", "domain")
    }
    episode, step = steps.layout.episode, steps.layout.step
    left_drone = actor(steps)[(episode == 1) & (step == 12), :3].sum()
    features, truth, domain = torch.autograd.grad(left_drone, [*inputs.values()], allow_unused=True)
    assert truth is None and domain is None
    used = features.abs().sum(2) > 0
    assert torch.equal(used[:, 0], (episode == 1) & (step <= 12))
    assert not used[:, 1].any()


def test_the_critic_sees_both_drones_the_truth_and_the_domain(replay):
    batch = sample(replay, 4)
    inputs = [part.requires_grad_() for part in (*batch.critic_input[1:4], batch.action)]
    slopes = torch.autograd.grad(
        TeamCritic(True, 2)(batch.critic_input, batch.action).sum(), inputs
    )
    assert all((slope.abs().sum(0) > 0).all() for slope in slopes)


def test_targets_add_up_to_the_discounted_return(replay):
    one = ReplayBuffer(1)
    one.add(**{name: values[:1] for name, values in replay.fields.items()})
    batch, length = sample(one, 2), int(one.fields["length"])
    value = torch.zeros(2 * length)
    for _ in range(length):
        value = (
            batch.reward + maddpg.TD3.discount * batch.ongoing * value[batch.next_critic_input.pick]
        )
    expected = (
        one.fields["reward"][0, :length] * maddpg.TD3.discount ** torch.arange(length)
    ).sum()
    assert value[[0, length]].tolist() == pytest.approx([float(expected)] * 2, abs=1e-5)


def test_by_default_the_expert_has_no_part_in_what_is_learned(actor, replay):
    recipe = recipe_for(SCENARIO, RecipeOverrides())
    assert recipe.warm_start_steps == 0
    losses = []
    for sign in (1, -1):
        other = ReplayBuffer(200)
        other.add(**replay.fields | {"expert_action": sign * replay.fields["expert_action"]})
        torch.manual_seed(0)
        env = DeliveryTrainingEnv(SCENARIO, None, True, 0)
        batch, loss = env.sample(other, 8, recipe.advice_weight)
        losses.append(loss(actor(batch.actor_input)))
    assert losses[0] == losses[1]


def test_the_shipped_policy_completes_99_percent_in_9_steps(actor):
    figures = fly(actor, draw(SCENARIO))[1]
    assert figures["completion_pct"] >= 99 and figures["completion_steps"] <= 9


def test_no_randomisation_fixes_the_six_domain_parameters():
    episodes = DeliveryTrainingEnv(SCENARIO, None, randomise=False, stress_share=1).episodes(0, 50)
    varied = {path for path, values in episodes.drawn.items() if np.ptp(values)}
    assert varied == {"bearing_deg", "turn_deg"}


def test_training_never_meets_a_scored_episode():
    keys = DeliveryTrainingEnv(SCENARIO, None, True, 0).episodes(0, 1000).key
    assert not set(keys) & set(draw(SCENARIO).key)


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(maddpg, "ROUND_STEPS", 500)
    monkeypatch.setattr(maddpg, "BATCH_EPISODES", 16)
    monkeypatch.setattr(trainer, "CHECK_EPISODES", 64)


def trained(folder, **settings):
    folder.mkdir()
    train(request_for(SCENARIO, RecipeOverrides(**settings)), folder, quiet=True)
    return yaml.safe_load((folder / "policy.yaml").read_text())


@pytest.mark.parametrize("algorithm", VARIANTS)
def test_each_variant_trains_and_exports_what_it_measured(algorithm, tmp_path, short_rounds):
    card = trained(tmp_path / "p", algorithm=algorithm, warm_start_steps=500, steps=500)
    policy = open_policy(tmp_path / "p", "delivery")
    assert (policy.inputs["state"] > 128) == VARIANTS[algorithm].recurrent_actor
    assert card["after_maddpg"] != card["before_maddpg"]
    flights = fly_delivery(draw(SCENARIO, range(8)), OnnxController(policy, policy.loop_hz))
    assert not flights.diverged.any()


def test_stress_is_refused_where_it_would_be_ignored(tmp_path):
    with pytest.raises(InputError, match="stress_share"):
        trained(tmp_path / "p", algorithm="maddpg_no_randomisation", stress_share=0.5)


def test_a_short_training_learns_and_repeats(tmp_path, short_rounds):
    cards = [
        trained(tmp_path / n, algorithm="rmaddpg", warm_start_steps=10_000, steps=0) for n in "ab"
    ]
    assert cards[0]["after_maddpg"]["completion_pct"] > 60
    assert open_policy(tmp_path / "a").sha256 == open_policy(tmp_path / "b").sha256


class Constant(torch.nn.Module):
    def forward(self, observation, state):
        return observation[:, :3] * 0, state + 0


class Telepathic(torch.nn.Module):
    def forward(self, observation, state):
        return state * 1, observation[:, :3] - observation[:, :3].mean(0)


@pytest.mark.parametrize(
    ("module", "width", "loop_hz", "message"),
    [
        (Constant(), 12, 1.25, "must be float32 .B, 32."),
        (Constant(), 32, 10, "1.25 Hz"),
        (Telepathic(), 32, 1.25, "only on its own input"),
    ],
)
def test_unfit_graphs_are_refused(module, width, loop_hz, message, tmp_path):
    inputs, outputs = {"observation": width, "state": 3}, ["action", "next_state"]
    graph = to_onnx(module, inputs, outputs, task="delivery", loop_hz=loop_hz)
    (tmp_path / "own.onnx").write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match=message):
        PolicySpec(policy=str(tmp_path / "own.onnx")).load(INTERFACE).check_on_loading()
