# One learned policy for many aircraft, beside the baseline that knows this one.
name: position_learned
task: position_tracking
airframe: five_inch
trajectory: {kind: figure_eight, size_m: 1, period_s: 5.5, laps: 1}
latency_ms: {uniform: [1, 15]}
faults:
  mass_error_pct: {uniform: [-10, 10]}
  wind: {speed_mps: {uniform: [0, 3]}, heading_deg: {uniform: [0, 360]}}
episodes: 32

controllers:
  learned: {policy: raearl_position}
  geometric: {scripted: geometric}

gates:
  - {controller: learned, metric: position_rms_m, max: 0.08}
  - {controller: learned, metric: oscillation_dps, max: 15, stat: worst}
