# The Crazyflie flown gently in a breeze. `crazyflie_tuned` is tuned on this.
name: crazyflie_gentle
airframe: crazyflie
maneuver: {kind: pilot, style: gentle, duration_s: 6}
noise: {gyro_dps: 1}
faults:
  wind: {speed_mps: {uniform: [0, 4]}, heading_deg: {uniform: [0, 360]}}
  inertia_error_pct: {uniform: [-20, 20]}
episodes: 64

controllers:
  betaflight: {betaflight: defaults}
  betaflight_tuned: {betaflight: crazyflie_tuned}

gates:
  - {controller: betaflight_tuned, metric: mae_dps, relative_to: betaflight, max: 1}
