# A controller written in Python, indi.py beside this file, against Betaflight's defaults.
name: five_inch_indi
airframe: five_inch
maneuver: {kind: pilot, duration_s: 8}
noise:
  gyro_dps: 1.3
episodes: 128

controllers:
  indi:
    python: indi.py:Indi
    params:
      authority: [79000, 79000, 11000]  # from the airframe, at hover
      spin_up: [0, 0, 630]
      full_rpm: 23500
      gain: 70
      filter_hz: 25
      lead: [2.5, 2.5, 0.25]
    bounds: {gain: [20, 120]}
  betaflight: {betaflight: defaults}

gates:
  - {controller: indi, metric: mae_dps, relative_to: betaflight, max: 1}
  - {controller: indi, metric: motor_activity, relative_to: betaflight, max: 1}
