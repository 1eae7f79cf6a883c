# The general policy against Betaflight's defaults, on a spread of made-up aircraft.
name: many_quads
extends: like_real_quads

gates:
  - {controller: general, metric: mae_dps, relative_to: betaflight, max: 0.9}
  - {controller: general, metric: motor_activity, relative_to: betaflight, max: 1.1}
