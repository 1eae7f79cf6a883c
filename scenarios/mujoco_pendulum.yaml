# Zhai et al.'s benchmark: keep a pole up on a cart, with both masses wrong.
name: mujoco_pendulum
task: gymnasium
env: InvertedPendulum-v5
max_steps: 1000
success: {steps: 1000}
mass:
  bodies: [cart, pole]
  grid: {low: 0.1, high: 1.9, count: 10}
pushed_bodies: [pole]
adversary: {force_n: 30, action_pct: 10}
best_reward: 1
episodes: 2000  # the gate needs the whole interval above its limit

controllers:
  raearl: {policy: raearl_pendulum}

gates:
  - {controller: raearl, metric: success_pct, min: 78.0}  # the paper's Table I
