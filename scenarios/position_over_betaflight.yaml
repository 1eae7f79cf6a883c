# A position loop gives body rates and a throttle to Betaflight, as a companion computer would.
name: position_over_betaflight
task: position_tracking
airframe: five_inch
trajectory: {kind: circle, size_m: 1, period_s: 4, laps: 1}
noise: {gyro_dps: 1}
episodes: 32

controllers:
  betaflight:
    cascade:
      outer: {scripted: geometric, loop_hz: 500}
      inner: {betaflight: defaults}

gates:
  - {controller: betaflight, metric: position_rms_m, max: 0.1}
