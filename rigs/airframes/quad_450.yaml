# A generic 450 mm quadrotor on 10-inch propellers, the size that PX4's and ArduCopter's default
# gains are made for. The figures are typical ones, not measurements of any aircraft.
format: 2
mass_g: 1500
inertia_kg_m2: [0.02, 0.02, 0.035]
arm_mm: [160, 160]
rotor:
  speed: {idle_rpm: 0, linear_rpm: 5000, square_rpm: 0, root_rpm: 4000}
  thrust_n_s2: 1.1e-5
  torque_per_thrust_m: 0.016
  inertia_kg_m2: 2e-5
  lag_ms: 40
  max_rise_rad_s2: 11785.8
  max_fall_rad_s2: 23571.6
  drag_n_s2_m: 8.0e-5
  rolling_n_s2: 1.0e-6
  thrust_gone_mps: 60
