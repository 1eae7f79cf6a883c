format: 1
task: delivery
loop_hz: 1.25
seed: 0
recipe:
  algorithm: rmaddpg
  seed: 0
  steps: 4000000
  learning_rate: 0.002
  device: cpu
  warm_start_steps: 0
  advice_weight: 0.0
  stress_share: 0.3
before_maddpg:
  completion_pct: 0.0
  team_reward: -0.34
after_maddpg:
  completion_pct: 98.9
  team_reward: 25.59
  completion_steps: 8.78
scenario: delivery
cost:
  steps: 4022372
  cpu_s: 423.9
versions:
  quad-harness: 0.1.0
  torch: 2.13.0+cpu
command: 'harness train delivery --algorithm rmaddpg --steps 4e6 --set ''noise.gps_m={uniform:
  [1, 6]}'''
