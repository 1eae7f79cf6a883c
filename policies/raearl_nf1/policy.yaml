format: 1
task: rate_tracking
loop_hz: 1000.0
seed: 0
recipe:
  algorithm: raearl
  seed: 0
  steps: 1500000
  learning_rate: 1.0e-05
  device: cpu
  envs: 384
  adversary:
    count: 2
    target: both
    max_strength: 1.0
    min_strength: 0.1
    return_share: 0.5
    kp: 0.5
    ki: 0.2
    kd: 0.1
  activity_ratio: 0.8
  adaptive: false
  warm_start_steps: 80000000
  plant_updates: 4
trained_for:
  roll_authority_dps2:
  - 75100.0
  - 118000.0
  pitch_authority_dps2:
  - 66000.0
  - 99000.0
  yaw_authority_dps2:
  - 5610.0
  - 8580.0
  rotor_lag_ms:
  - 42.4
  - 42.4
  delay_ms:
  - 0.000171
  - 7.34
scenario: train_nf1
cost:
  steps: 99627008
  cpu_s: 131.3
versions:
  quad-harness: 0.1.0
  torch: 2.13.0+cpu
command: harness train train_nf1
