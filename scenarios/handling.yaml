# The policy and the tune are held to the same margins and overshoot, so neither scores well by
# flying near the edge.
name: handling
task: rate_tracking
airframe: nf1_550g
payload: {mass_g: {uniform: [0, 163]}, offset_mm: [5, 0, -45]}
maneuver: {kind: steps, sizes_dps: [10, 50, 200, 600]}
noise:
  gyro_dps: [1.34, 1.0, 1.45]
episodes: 32

controllers:
  raearl: {policy: raearl_nf1}
  betaflight: {betaflight: defaults}
  betaflight_tuned: {betaflight: nf1_tuned}

gates:
  - {controller: raearl, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: raearl, metric: phase_margin_deg, min: 35, stat: worst}
  - {controller: raearl, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30}
  - {controller: betaflight_tuned, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: betaflight_tuned, metric: phase_margin_deg, min: 35, stat: worst}
  - {controller: betaflight_tuned, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30}
