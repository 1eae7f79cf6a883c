# Rotor vibration as strong as in real logs. Betaflight has its RPM filter and dynamic notch on.
# It runs at 2 kHz, the slowest loop in which the firmware has the dynamic notch.
name: vibration
extends: nominal
faults:
  vibration: {gyro_dps: {uniform: [2, 15]}, harmonic_pct: 30}
controllers:
  betaflight: {loop_hz: 2000, set: &notches {dshot_bidir: "ON", rpm_filter_harmonics: 3, dyn_notch_count: 3}}
  betaflight_tuned: {loop_hz: 2000, set: *notches}
