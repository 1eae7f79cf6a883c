# Holybro's X500, as identified in rl-tools (9acdf5c). The torque ratio and drag are those of PX4's
# Gazebo model (5577035). Its tune is `x500_tuned`.
format: 2
mass_g: 2000
inertia_kg_m2: [0.0217, 0.0213, 0.0394]
arm_mm: [176.8, 176.8]
rotor:
  speed: {idle_rpm: 0, linear_rpm: 10620, square_rpm: 0}  # 15.93 N at the top; the rpm is assumed
  thrust_n_s2: 1.288e-5
  torque_per_thrust_m: 0.016
  lag_ms: 54
  drag_n_s2_m: 8.06e-5
  # Not identified, and so as for a datasheet:
  inertia_kg_m2: 6.0e-5
  max_rise_rad_s2: 1.0e+9
  max_fall_rad_s2: 1.0e+9
  rolling_n_s2: 0
  thrust_gone_mps: 71
