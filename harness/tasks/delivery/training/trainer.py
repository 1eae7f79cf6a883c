"""The delivery task's trainer."""

from pydantic import JsonValue

from firmware_bridge.delivery import OBSERVATION_SIZE, STEP_S
from harness.learn.maddpg.trainer import TD3, MaddpgTrainer
from harness.learn.policy_folder import TrainingResult, load_weights, to_onnx
from harness.learn.session import TrainingSession
from harness.tasks.delivery.training.experience import DeliveryTrainingEnv, fly
from harness.tasks.delivery.training.networks import DroneActor, DronePolicy, TeamCritic
from harness.tasks.delivery.training.recipes import VARIANTS, DeliveryRecipe

CHECK_EPISODES = 4096


def train_team(session: TrainingSession, recipe: DeliveryRecipe) -> TrainingResult:
    variant = VARIANTS[recipe.algorithm]
    actor = DroneActor(variant.recurrent_actor)
    if recipe.start_from:
        load_weights(actor, recipe.start_from)
    env = DeliveryTrainingEnv(session.scenario, actor, variant.randomise, recipe.stress_share)
    trainer = MaddpgTrainer(session, recipe, env, actor)

    trainer.imitate()
    facts = {"before_maddpg": _evaluate(session, actor)}
    trainer.reinforce(TeamCritic(variant.recurrent_critic, TD3.critics))
    facts["after_maddpg"] = _evaluate(session, actor)

    inputs = {"observation": OBSERVATION_SIZE, "state": actor.state_size}
    graph = to_onnx(
        DronePolicy(actor), inputs, ["action", "next_state"], task="delivery", loop_hz=1 / STEP_S
    )
    return TrainingResult(graph, actor.state_dict(), recipe, facts)


def _evaluate(session: TrainingSession, actor: DroneActor) -> JsonValue:
    """Without noise, on the scenario as written, in episodes that nothing learns from."""
    written = DeliveryTrainingEnv(session.scenario, actor, randomise=True, stress_share=0)
    episodes = written.episodes(session.seed("check"), CHECK_EPISODES)
    return {name: round(value, 2) for name, value in fly(actor, episodes)[1].items()}
