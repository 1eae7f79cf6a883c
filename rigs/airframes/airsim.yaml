# The default multirotor of AirSim, in the air of its default origin, 122 m above the sea.
# Thrust is linear in the command. Its rotors have no inertia and feel no airspeed.
format: 2
mass_g: 1000
inertia_kg_m2: [0.00672, 0.00804, 0.01428]
arm_mm: [160.87, 160.87]
rotor:
  speed: {idle_rpm: 0, linear_rpm: 0, square_rpm: 0, root_rpm: 6396.667}
  thrust_n_s2: 9.2e-6
  torque_per_thrust_m: 0.013294
  inertia_kg_m2: 0
  lag_ms: 5
  max_rise_rad_s2: 1.0e+9
  max_fall_rad_s2: 1.0e+9
  drag_n_s2_m: 0
  rolling_n_s2: 0
  thrust_gone_mps: 1.0e+9
