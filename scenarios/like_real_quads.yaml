# Made-up aircraft in the part of `train_general` where twins of real flights lie. One policy flies
# them all, beside Betaflight's defaults with the loop rate and filters of a real board.
name: like_real_quads
extends: train_general
airframe:
  mass_g: 500
  rotor:
    thrust_n_s2: {uniform: [8.0e-7, 1.1e-6]}
    lag_ms: {uniform: [11, 38], skew: 2}
    torque_per_thrust_m: {uniform: [0.014, 0.035]}
    delay_ms: 0
    max_rise_rad_s2: {uniform: [30000, 80000]}
    max_fall_rad_s2: {uniform: [17000, 80000]}
maneuver: {kind: pilot, duration_s: 14}
noise: {motor_pct: 0}
faults:
  inertia_error_pct: {uniform: [-10, 40], shared: true}
  gyro_lowpass: {cutoff_hz: null}
episodes: 64

controllers:
  general: {policy: raearl_general}
  betaflight:
    loop_hz: 8000
    set: {dshot_bidir: "ON", rpm_filter_harmonics: 3, dyn_notch_count: 3}

gates: []
