format: 1
task: rate_tracking
loop_hz: 1000.0
seed: 0
recipe:
  algorithm: backprop
  seed: 0
  steps: 30000000
  learning_rate: 0.002
  start_from: raearl_general
  device: cpu
  envs: 384
  activity_ratio: 1.0
  activity_per_s: 4.7
  adaptive: false
trained_for:
  roll_authority_dps2:
  - 33300.0
  - 205000.0
  pitch_authority_dps2:
  - 26000.0
  - 188000.0
  yaw_authority_dps2:
  - 1720.0
  - 62400.0
  rotor_lag_ms:
  - 10.0
  - 98.1
  delay_ms:
  - 0.301
  - 5.94
scenario: train_general
cost:
  steps: 30007296
  cpu_s: 64.9
versions:
  quad-harness: 0.1.0
  torch: 2.13.0+cpu
command: harness train train_general --algorithm backprop --steps 3e7 --init raearl_general
  --recipe activity_per_s=4.7 --recipe activity_ratio=1 --recipe learning_rate=0.002
  --set episodes=1
