# A 750 g, 5-inch quadcopter of the Agilicious class, with the defaults of Learning on the Fly.
# Drag is from Sun et al. (arXiv 2109.01365), table II. It flies on Betaflight's `defaults`.
format: 2
mass_g: 750
inertia_kg_m2: [2.41e-3, 1.80e-3, 3.76e-3]
arm_mm: [75, 100]
rotor:
  speed: {idle_rpm: 0, linear_rpm: 27840, square_rpm: -5570}  # 8.5 N at the top; the bend is assumed
  thrust_n_s2: 1.563e-6
  torque_per_thrust_m: 0.022
  lag_ms: 33
  drag_n_s2_m: 6.2e-5
  # Not identified, and so as for a datasheet:
  inertia_kg_m2: 4.2e-6
  max_rise_rad_s2: 1.0e+9
  max_fall_rad_s2: 1.0e+9
  rolling_n_s2: 0
  thrust_gone_mps: 76
