format: 1
task: rate_tracking
loop_hz: 1000.0
seed: 0
recipe:
  algorithm: backprop
  seed: 0
  steps: 80000000
  learning_rate: 0.01
  device: cpu
  envs: 384
  activity_ratio: 0.8
  adaptive: false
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
