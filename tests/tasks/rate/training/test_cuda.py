import torch

from tests.tasks.rate.test_cuda import in_a_process


def fly(env, ticks):
    return env.fly(ticks, env.policy.network.weights(), lambda *_: None)


def compare_gradients(envs, ticks):
    import harness
    from harness.tasks.rate.training.cuda import CudaFeatureEnv
    from harness.tasks.rate.training.environment import RateEnvironment
    from harness.tasks.rate.training.features import FeatureEnv
    from harness.tasks.rate.training.trainer import first_policy

    scenario = harness.load("train_nf1", {"latency_ms": 1})
    gradients = []
    for env in (FeatureEnv, CudaFeatureEnv):
        torch.manual_seed(0)
        policy = first_policy(scenario, "raearl_nf1")
        errors, motors, _ = fly(env(RateEnvironment(scenario, envs, 0), policy), ticks)
        activity = 1000 * motors.diff(dim=0)
        (errors.square().sum() + 1e-3 * activity.square().sum()).backward()
        gradients.append(torch.cat([each.grad.ravel() for each in policy.network.parameters()]))
    difference = (gradients[0] - gradients[1]).norm() / gradients[0].norm()
    print(f"the gradients differ by {difference:.2g} of their size")
    assert difference < 0.01


def compare_after_resuming(envs, ticks):
    import copy

    import harness
    from harness.tasks.rate.training.cuda import CudaFeatureEnv
    from harness.tasks.rate.training.environment import RateEnvironment
    from harness.tasks.rate.training.trainer import first_policy

    fault = {"thrust_loss_pct": 30, "start_s": {"uniform": [0, ticks / 300]}}  # some after resuming
    scenario = harness.load("train_nf1", {"latency_ms": 3, "faults.motor": fault})
    policy = first_policy(scenario, "raearl_nf1")
    unbroken, resumed = (
        CudaFeatureEnv(RateEnvironment(scenario, envs, seed), policy) for seed in (0, 1)
    )
    fly(unbroken, ticks)
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    assert torch.equal(fly(unbroken, ticks).error_dps, fly(resumed, ticks).error_dps)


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
