# The X500 flies a figure of eight, 2 m long, in 5.5 s. Both baselines command the motors.
name: position_figure_eight
task: position_tracking
airframe: x500
trajectory: {kind: figure_eight, size_m: 1, period_s: 5.5, laps: 2}
faults:
  mass_error_pct: {uniform: [-10, 10]}
  inertia_error_pct: {uniform: [-10, 10]}
episodes: 32

controllers:
  geometric: {scripted: geometric}
  indi: {scripted: indi}

gates:
  - {controller: geometric, metric: position_rms_m, max: 0.02}
  - {controller: indi, metric: position_rms_m, max: 0.02}
