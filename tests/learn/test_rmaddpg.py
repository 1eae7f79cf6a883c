import numpy as np
import pytest
import yaml

torch = pytest.importorskip("torch")

from firmware_bridge.delivery import ACTION_LIMITS  # noqa: E402
from firmware_bridge.policy.file import open_policy  # noqa: E402
from harness.core.errors import InputError  # noqa: E402
from harness.jobs.train import request_for, train  # noqa: E402
from harness.learn.offpolicy import Replay  # noqa: E402
from harness.learn.policy_folder import load_weights, to_onnx  # noqa: E402
from harness.learn.rmaddpg import trainer  # noqa: E402
from harness.learn.rmaddpg.experience import DISCOUNT, Curriculum, fly, sample  # noqa: E402
from harness.learn.rmaddpg.networks import Actor, Critic, Policy  # noqa: E402
from harness.scenario.draw import draw  # noqa: E402
from harness.scenario.load import load_scenario  # noqa: E402
from harness.scenario.training import ALGORITHMS, TrainSettings  # noqa: E402
from harness.tasks.delivery.controllers import DeliveryDesign, OnnxDelivery  # noqa: E402
from harness.tasks.delivery.loop import fly as fly_delivery  # noqa: E402
from harness.tasks.delivery.world import DeliveryWorld  # noqa: E402

SCENARIO = load_scenario("delivery")


@pytest.fixture(scope="module")
def actor():
    torch.set_num_threads(1)
    shipped = Actor(recurrent=True)
    load_weights(shipped, "rmaddpg_delivery")
    return shipped


@pytest.fixture(scope="module")
def replay(actor):
    """Episodes of many lengths, flown without noise."""
    kept = Replay(200)
    fly(
        actor,
        Curriculum(load_scenario("delivery", ["distance_m={uniform: [3, 45]}"]), True, 1).episodes(
            0, 200
        ),
        kept,
    )
    assert kept.fields["length"].min() < 8 and kept.fields["length"].max() > 20
    return kept


def test_the_onnx_policy_equals_the_torch_one_over_whole_episodes(actor):
    world, policy = DeliveryWorld(draw(SCENARIO, range(200))), Policy(actor)
    exported = DeliveryDesign(SCENARIO, "rmaddpg").controller()
    exported.reset(400)
    state = torch.zeros(400, actor.state_size)
    while len(world.flying):
        rows = (2 * world.flying[:, None] + (0, 1)).ravel()
        observation = world.observation.reshape(400, -1)[rows]
        with torch.no_grad():
            expected, state[rows] = policy(torch.from_numpy(observation), state[rows])
        action = exported.step(observation, rows)
        assert np.abs((action - expected.numpy()) / ACTION_LIMITS).max() < 1e-4
        world.step(action.reshape(-1, 2, 3))
    assert world.steps > 10


def test_the_actor_that_learns_is_the_actor_that_flies(actor, replay):
    batch = sample(replay, 100).batch
    assert torch.allclose(actor(batch.seen)[:, :6].tanh(), batch.action, atol=1e-4)


def test_in_training_an_action_depends_only_on_that_drones_past(actor, replay):
    steps = sample(replay, 20).batch.seen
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
    batch = sample(replay, 4).batch
    inputs = [part.requires_grad_() for part in (*batch.known[1:4], batch.action)]
    slopes = torch.autograd.grad(Critic(True, 2)(batch.known, batch.action).sum(), inputs)
    assert all((slope.abs().sum(0) > 0).all() for slope in slopes)


def test_targets_add_up_to_the_discounted_return(replay):
    one = Replay(1)
    one.add(**{name: values[:1] for name, values in replay.fields.items()})
    batch, length = sample(one, 2).batch, int(one.fields["length"])
    value = torch.zeros(2 * length)
    for _ in range(length):
        value = batch.reward + DISCOUNT * batch.ongoing * value[batch.next_known.pick]
    expected = (one.fields["reward"][0, :length] * DISCOUNT ** torch.arange(length)).sum()
    assert value[[0, length]].tolist() == pytest.approx([float(expected)] * 2, abs=1e-5)


def test_no_randomisation_fixes_the_six_domain_parameters():
    episodes = Curriculum(SCENARIO, randomise=False, stress_share=1).episodes(0, 50)
    varied = {path for path, values in episodes.drawn.items() if np.ptp(values)}
    assert varied == {"bearing_deg", "turn_deg"}


def test_training_never_meets_a_scored_episode():
    keys = Curriculum(SCENARIO, True, 0).episodes(0, 1000).key
    assert not set(keys) & set(draw(SCENARIO).key)


@pytest.fixture
def short_rounds(monkeypatch):
    for name, value in {"ROUND_STEPS": 500, "BATCH_EPISODES": 16, "CHECK_EPISODES": 64}.items():
        monkeypatch.setattr(trainer, name, value)


def trained(folder, **settings):
    folder.mkdir()
    train(request_for(SCENARIO, TrainSettings(**settings)), folder, quiet=True)
    return yaml.safe_load((folder / "policy.yaml").read_text())


@pytest.mark.parametrize("algorithm", [a for a, family in ALGORITHMS.items() if family == "maddpg"])
def test_each_variant_trains_and_exports_what_it_measured(algorithm, tmp_path, short_rounds):
    card = trained(tmp_path / "p", algorithm=algorithm, warm_start_steps=500, steps=500)
    policy = open_policy(tmp_path / "p", "delivery")
    assert (policy.inputs["state"] > 128) == trainer.VARIANTS[algorithm].recurrent_actor
    assert card["after_maddpg"] != card["before_maddpg"]
    flights = fly_delivery(draw(SCENARIO, range(8)), OnnxDelivery(policy))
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
        (Constant(), 12, 1.25, "takes 32 numbers"),
        (Constant(), 32, 10, "1.25 Hz"),
        (Telepathic(), 32, 1.25, "only on its own input"),
    ],
)
def test_unfit_graphs_are_refused(module, width, loop_hz, message, tmp_path):
    inputs, outputs = {"observation": width, "state": 3}, ["action", "next_state"]
    graph = to_onnx(module, inputs, outputs, task="delivery", loop_hz=loop_hz)
    (tmp_path / "own.onnx").write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match=message):
        OnnxDelivery(open_policy(tmp_path / "own.onnx", "delivery"))
