# The general policy's margins and overshoot on each aircraft of a spread, in still air.
name: handling_many
extends: like_real_quads
airframe:
  turbulence: {accel_dps2: 0}
maneuver: {kind: steps, sizes_dps: [10, 50, 200, 600]}
episodes: 32

gates:
  - {controller: general, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: general, metric: phase_margin_deg, min: 35, stat: worst}
  - {controller: general, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30, stat: worst}
