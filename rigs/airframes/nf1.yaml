# GymFC's NF1 racing quad, with its rotor speeds read as rpm, turning about its ball joint.
# The rotor keys that are left out default to NF1's.
format: 2
mass_g: 390.94
inertia_kg_m2: [9.9233e-4, 1.26689e-3, 1.55221e-3]
arm_mm: [80.5, 70]
centre_of_mass_mm: [0, 0, -23.91]
pivoted: true
rotor:
  speed: {idle_rpm: 86.67, linear_rpm: 39125.59, square_rpm: -14229.32}
