import torch

from tests.tasks.rate.test_cuda import in_a_process


def compare_gradients(envs, ticks):
    import harness
    from harness.tasks.rate.training.activity import ActivityBudget
    from harness.tasks.rate.training.backprop import PlantGradient
    from harness.tasks.rate.training.cuda import CudaFeatureEnv
    from harness.tasks.rate.training.environment import RateEnvironment
    from harness.tasks.rate.training.features import FeatureEnv
    from harness.tasks.rate.training.trainer import first_policy

    scenario = harness.load("train_nf1", {"latency_ms": 1})
    gradients = []
    for env in (FeatureEnv, CudaFeatureEnv):
        torch.manual_seed(0)
        policy = first_policy(scenario, "raearl_nf1")
        learner = PlantGradient(env(RateEnvironment(scenario, envs, 0), policy), ActivityBudget(1))
        learner.ticks = ticks
        errors, activity = learner._fly(None, 0, 0)
        (errors.square().sum() + 1e-3 * activity.square().sum()).backward()
        gradients.append(torch.cat([each.grad.ravel() for each in policy.network.parameters()]))
    difference = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    print(f"the gradients differ by {difference:.2g} of their size")
    assert difference < 0.01


def compare_after_resuming(envs, ticks):
    import copy

    import harness
    from harness.tasks.rate.training.activity import ActivityBudget
    from harness.tasks.rate.training.backprop import PlantGradient
    from harness.tasks.rate.training.cuda import CudaFeatureEnv
    from harness.tasks.rate.training.environment import RateEnvironment
    from harness.tasks.rate.training.trainer import first_policy

    fault = {"thrust_loss_pct": 30, "start_s": {"uniform": [0, ticks / 300]}}  # some after resuming
    scenario = harness.load("train_nf1", {"latency_ms": 3, "faults.motor": fault})
    policy = first_policy(scenario, "raearl_nf1")
    unbroken, resumed = (
        PlantGradient(
            CudaFeatureEnv(RateEnvironment(scenario, envs, seed), policy), ActivityBudget(1)
        )
        for seed in (0, 1)
    )
    unbroken.ticks = resumed.ticks = ticks
    unbroken._fly(None, 0, 0)
    resumed.env.load_state_dict(copy.deepcopy(unbroken.env.state_dict()))
    assert torch.equal(unbroken._fly(None, 0, 0)[0], resumed._fly(None, 0, 0)[0])


def test_the_gpu_gives_the_cpus_gradient_and_resumes_where_it_was():
    in_a_process(
        "from tests.tasks.rate.training.test_cuda import *\n"
        "compare_gradients(*((256, 96) if gpu else (2, 12)))\n"
        "compare_after_resuming(*((200, 96) if gpu else (5, 7)))"
    )


def test_without_a_gpu_it_says_what_is_needed(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    done = cli("train", "train_nf1", "--device", "cuda")
    assert (done.returncode, "needs an NVIDIA GPU" in done.stderr) == (2, True)
