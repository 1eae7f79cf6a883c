format: 1
task: rate_tracking
loop_hz: 1000.0
seed: 0
recipe:
  algorithm: backprop
  seed: 0
  steps: 60000000
  learning_rate: 0.0012
  start_from: raearl_general
  device: cpu
  envs: 768
  activity_ratio: 1.0
  activity_per_s: 4.3
  adaptive: false
trained_for:
  roll_authority_dps2:
  - 31800.0
  - 221000.0
  pitch_authority_dps2:
  - 24300.0
  - 200000.0
  yaw_authority_dps2:
  - 1770.0
  - 59200.0
  rotor_lag_ms:
  - 10.0
  - 98.1
  delay_ms:
  - 0.301
  - 5.94
scenario: train_general
cost:
  steps: 60014592
  cpu_s: 119.8
versions:
  quad-harness: 0.2.0
  torch: 2.13.0+cpu
command: harness train train_general --algorithm backprop --steps 6e7 --init raearl_general
  --recipe activity_per_s=4.3 --recipe activity_ratio=1 --recipe learning_rate=0.0012
  --recipe envs=768 --set episodes=1
