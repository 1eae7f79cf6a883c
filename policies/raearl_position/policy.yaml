format: 1
task: position_tracking
loop_hz: 100.0
seed: 0
trained_for:
  mass_g:
  - 21.3
  - 3070.0
  thrust_pct_of_weight:
  - 141.0
  - 534.0
  rotor_lag_ms:
  - 25.2
  - 99.2
recipe:
  algorithm: raearl
  seed: 0
  steps: 320000
  learning_rate: 3.0e-05
  device: cpu
  envs: 256
  adversary:
    count: 2
    target: both
    max_strength: 1.0
    min_strength: 0.1
    return_share: 0.5
    kp: 0.5
    ki: 0.2
    kd: 0.1
  warm_start_steps: 3200000
  any_aircraft: true
scenario: train_position
cost:
  steps: 4510720
  cpu_s: 85.3
versions:
  quad-harness: 0.1.0
  torch: 2.13.0+cpu
command: harness train train_position --recipe any_aircraft=true
