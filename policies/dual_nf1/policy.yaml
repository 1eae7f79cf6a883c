format: 1
task: rate_tracking
loop_hz: 500.0
seed: 0
recipe:
  algorithm: dual
  seed: 0
  steps: 400000
  learning_rate: 1.0e-05
  device: cpu
  envs: 256
  adversary:
    count: 1
    target: both
    max_strength: 1.0
  activity_ratio: 0.8
  activity_per_s: 0.0
  adaptive: false
  warm_start_steps: 30000000
  plant_updates: 4
  dual:
    window: 16
    gate: linear
    logged_steps: 1200000
    detector_updates: 1200
    gate_generations: 2
    robust_steps: 12000000
detector:
  parameters: 52818
  held_out_auroc: 0.9764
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
scenario: train_dual_nf1
cost:
  steps: 49301504
  cpu_s: 265.5
versions:
  quad-harness: 0.2.0
  torch: 2.13.0+cpu
command: harness train train_dual_nf1 --algorithm dual --set episodes=32
