# Zhai et al.'s benchmark: keep two poles up on a cart, with both poles' masses wrong.
name: mujoco_double_pendulum
task: gymnasium
env: InvertedDoublePendulum-v5
max_steps: 1000
success: {steps: 1000}
mass:
  bodies: [pole, pole2]
  grid: {low: 0.1, high: 1.9, count: 10}
pushed_bodies: [pole2]
adversary: {force_n: 5, action_pct: 10}
best_reward: 9.36
episodes: 100

controllers:
  raearl: {policy: raearl_double_pendulum}

gates:
  - {controller: raearl, metric: success_pct, min: 50.2}  # the paper's Table I
