# Zhai et al.'s benchmark: hop forward, with the masses of torso and thigh wrong.
name: mujoco_hopper
task: gymnasium
env: Hopper-v5
max_steps: 1000
success: {steps: 500}
mass:
  bodies: [torso, thigh]
  grid: {low: 0.1, high: 1.9, count: 10}
pushed_bodies: [torso, foot]
adversary: {force_n: 30, action_pct: 10}
best_reward: 3
episodes: 100

controllers:
  raearl: {policy: raearl_hopper}

gates:
  - {controller: raearl, metric: success_pct, min: 41.5}  # the paper's Table I
  - {controller: raearl, metric: episode_return, min: 1200}  # standing still earns about 1,000
