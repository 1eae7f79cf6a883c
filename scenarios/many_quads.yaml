# The general policy against Betaflight's defaults, on a spread of made-up aircraft.
# It fails today: the error's interval reaches 0.94. So `harness run --all` leaves it out.
name: many_quads
extends: like_real_quads

gates:
  - {controller: general, metric: mae_dps, relative_to: betaflight, max: 0.9}
  - {controller: general, metric: motor_activity, relative_to: betaflight, max: 1.1}
