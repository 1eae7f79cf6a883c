# The dual policy's margins and overshoot, on the aircraft and steps of `handling`.
name: handling_dual
task: rate_tracking
airframe: nf1_550g
payload: {mass_g: {uniform: [0, 163]}, offset_mm: [5, 0, -45]}
maneuver: {kind: steps, sizes_dps: [10, 50, 200, 600]}
noise:
  gyro_dps: [1.34, 1.0, 1.45]
episodes: 32

controllers:
  dual: {policy: dual_nf1}
  betaflight: {betaflight: defaults}

gates:
  - {controller: dual, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: dual, metric: phase_margin_deg, min: 35, stat: worst}
  - {controller: dual, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30, stat: worst}
