# Bitcraze's brushed Crazyflie 2.x, as identified in rl-tools (9acdf5c). Rotor speeds and drag are
# from learnsyslab/drone-models (6b8319a), whose inertia is 1.7 times this. Its tune is
# `crazyflie_tuned`.
format: 2
mass_g: 30.6
inertia_kg_m2: [9.42e-6, 9.64e-6, 1.75e-5]
arm_mm: [28, 28]
rotor:
  speed: {idle_rpm: 3982, linear_rpm: 15080, square_rpm: 3180}
  thrust_n_s2: 2.03e-8
  torque_per_thrust_m: 0.00467
  lag_ms: 90  # the harmonic mean of 55 ms rising and 249 ms falling
  drag_n_s2_m: 1.9e-6
  # Not identified, and so as for a datasheet:
  inertia_kg_m2: 6.0e-8
  max_rise_rad_s2: 1.0e+9
  max_fall_rad_s2: 1.0e+9
  rolling_n_s2: 0
  thrust_gone_mps: 26
