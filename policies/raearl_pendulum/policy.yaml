format: 1
task: gymnasium
loop_hz: 25.0
seed: 2
recipe:
  algorithm: raearl
  seed: 2
  steps: 50000
  learning_rate: 0.001
  device: cpu
  envs: 32
  adversary:
    count: 3
    target: body
    max_strength: 1.0
    min_strength: 0.1
    return_share: 0.7
    kp: 0.2
    ki: 0.3
    kd: 0.05
  ppo:
    horizon: 64
    epochs: 8
    minibatch: 256
    discount: 0.99
    gae_lambda: 0.95
    exploration: 0.6
  euler: false
env: InvertedPendulum-v5
scenario: mujoco_pendulum
cost:
  steps: 116892
  cpu_s: 7.1
versions:
  quad-harness: 0.2.0
  torch: 2.13.0+cpu
command: harness train mujoco_pendulum --algorithm raearl --seed 2
