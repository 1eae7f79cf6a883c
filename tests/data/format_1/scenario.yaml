format: 1
name: old
task: rate_tracking
episodes: 4
controllers:
  bf: {betaflight: defaults}
gates: []
airframe:
  mass_g: 550.0
  inertia_kg_m2: [0.00108, 0.00147, 0.00218]
  arm_mm: [80.5, 70.0]
  imbalance_pct:
    uniform: [-10.0, 10.0]
payload:
  offset_mm: [5.0, 0.0, -45.0]
maneuver: {duration_s: 2.0}
faults:
  motor: {start_s: 1.0, index: 2.7, thrust_loss_pct: 20.0}
  wind: {heading_deg: 90.0}
  gyro_bias:
    rate_dps:
      uniform: [-3.0, 3.0]
  inertia_error_pct:
    uniform: [-15.0, 15.0]
