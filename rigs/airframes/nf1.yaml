# GymFC's NF1 racing quad, with its rotor speeds read as rpm, turning about its ball joint.
format: 2
mass_g: 390.94
inertia_kg_m2: [9.9233e-4, 1.26689e-3, 1.55221e-3]
arm_mm: [80.5, 70]
centre_of_mass_mm: [0, 0, -23.91]
pivoted: true
rotor:
  speed: {idle_rpm: 86.67, linear_rpm: 39125.59, square_rpm: -14229.32}
  thrust_n_s2: 9.375e-7
  torque_per_thrust_m: 0.0086
  inertia_kg_m2: 4.2424e-6
  lag_ms: 42.424
  max_rise_rad_s2: 11785.8
  max_fall_rad_s2: 23571.6
  drag_n_s2_m: 8.0e-5
  rolling_n_s2: 1.0e-6
  thrust_gone_mps: 25
