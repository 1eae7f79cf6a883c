# Zhai et al.'s benchmark: run forward, with the masses of torso and back thigh wrong.
name: mujoco_half_cheetah
task: gymnasium
env: HalfCheetah-v5
max_steps: 1000
success: {episode_return: 500}
mass:
  bodies: [torso, bthigh]
  grid: {low: 0.1, high: 1.9, count: 10}
pushed_bodies: [torso, bfoot, ffoot]
adversary: {force_n: 10, action_pct: 10}
best_reward: 5
episodes: 100

controllers:
  raearl: {policy: raearl_half_cheetah}

gates:
  - {controller: raearl, metric: success_pct, min: 88.4}  # the paper's Table I
