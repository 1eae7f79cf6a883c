# NF1's rotors and arms at the mass that Zhai et al. flew. They publish nothing else about that
# aircraft, so its inertia and centre of mass are assumed.
format: 2
mass_g: 550
inertia_kg_m2: [1.08e-3, 1.47e-3, 2.18e-3]
arm_mm: [80.5, 70]
centre_of_mass_mm: [3, 0, 0]
rotor:
  speed: {idle_rpm: 86.67, linear_rpm: 39125.59, square_rpm: -14229.32}
