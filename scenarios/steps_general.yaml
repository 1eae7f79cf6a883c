# The general policy's overshoot on aircraft like those of `many_quads`, in still air. Elsewhere in
# its range, Betaflight's defaults oscillate or miss the steps, and give nothing to compare with.
name: steps_general
extends: like_real_quads
airframe:
  turbulence: {accel_dps2: 0}
maneuver: {kind: steps, sizes_dps: [10, 50, 200, 600]}
episodes: 32

gates:
  - {controller: general, metric: overshoot_pct, relative_to: betaflight, max: 1, always_allow: 30, stat: worst}
