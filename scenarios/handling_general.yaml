# The general policy's margins and overshoot, on a 5-inch quad that it was not trained on.
name: handling_general
task: rate_tracking
airframe: five_inch
maneuver: {kind: steps, sizes_dps: [10, 50, 200, 600]}
noise:
  gyro_dps: [1.34, 1.0, 1.45]
episodes: 32

controllers:
  general: {policy: raearl_general}
  betaflight: {betaflight: defaults}

gates:
  - {controller: general, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: general, metric: phase_margin_deg, min: 35, stat: worst}
  - {controller: general, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30}
