# What `raearl_general` is trained on: made-up quads from whoops to 7-inch, on synthetic sticks.
# Only ratios reach a rate controller, so the arms are stand-ins. The mass sets the throttle in
# hover, and the inertia the authority. A skewed range is mostly near its low end.
name: train_general
task: rate_tracking
airframe:
  mass_g: {uniform: [280, 750], skew: 1.2}
  arm_mm: [78, 78]
  inertia_kg_m2: [{uniform: [0.9e-3, 1.1e-3]}, {uniform: [0.9e-3, 1.6e-3]}, {uniform: [1.6e-3, 2.4e-3]}]
  rotor:
    speed: {idle_rpm: {uniform: [0, 2500]}, linear_rpm: 38000, square_rpm: {uniform: [-17000, -2000]}}
    thrust_n_s2: {uniform: [4.5e-7, 1.2e-6]}
    torque_per_thrust_m: {uniform: [0.007, 0.06], skew: 1.9}
    inertia_kg_m2: {uniform: [2.2e-6, 8.0e-6], skew: 1.3}
    lag_ms: {uniform: [10, 100], skew: 3.6}
    fall_lag_ratio: {uniform: [1, 2.5]}
    delay_ms: {uniform: [0, 3.4], skew: 2.2}
    esc_lag_ms: {uniform: [0, 2.2], skew: 1.5}
    max_rise_rad_s2: {uniform: [12000, 100000]}
    max_fall_rad_s2: {uniform: [9000, 100000], skew: 1.5}
    drag_n_s2_m: {uniform: [0, 1.5e-4], skew: 2}
    rolling_n_s2: {uniform: [0, 1.0e-6]}
    thrust_gone_mps: {uniform: [25, 70], skew: 3}
  imbalance_pct: {uniform: [-11, 11]}
  turbulence:
    accel_dps2:
      - {uniform: [30, 800], skew: 1.2}
      - {uniform: [30, 800], skew: 1.2}
      - {uniform: [10, 250], skew: 1.5}
    corner_hz: [{uniform: [0.3, 6], skew: 8}, {uniform: [0.3, 6], skew: 8}, {uniform: [0.3, 30], skew: 6}]
    follows_thrust_pct: {uniform: [0, 100], skew: 1.5}
    wash_pct: {uniform: [0, 1800], skew: 2.5}
  frame_noise:
    broadband_dps: {uniform: [0, 3.5], skew: 1.8}
    resonance_dps: {uniform: [0, 6], skew: 3}
    resonance_hz: {uniform: [110, 300]}
maneuver: {kind: pilot, duration_s: 8}
link_hz: {uniform: [50, 400], skew: 2.2}
latency_ms: 0
noise:
  gyro_dps: {uniform: [0, 2.5], skew: 3}
  motor_pct: {uniform: [0, 8], skew: 16}
faults:
  inertia_error_pct: {uniform: [-25, 140], skew: 1.6, shared: true}
  gyro_lowpass: {cutoff_hz: {uniform: [80, 1000]}}
  battery:
    drop_pct: {uniform: [0, 12], skew: 4}
    sag_pct: {uniform: [0, 25], skew: 1.3}
  vibration:
    gyro_dps: {uniform: [0, 12], skew: 1.8}
    harmonic_pct: {uniform: [0, 50], skew: 2}
  link:
    jitter_ms: {uniform: [0, 2], skew: 8}
    loss_pct: {uniform: [0, 10], skew: 8}
episodes: 256
seed: 0

controllers:
  betaflight: {betaflight: defaults}

gates: []
