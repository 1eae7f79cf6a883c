# The X500 carries 300 g on a rope through a wind, and finds its way by GPS.
name: position_outdoors
task: position_tracking
airframe: x500
trajectory: {kind: figure_eight, size_m: 1, period_s: 5.5, laps: 2}
payload: {mass_g: 300, rope_m: 0.5}
noise: {gps_m: 0.5}
faults: {wind: {speed_mps: 5, gust_mps: 1}}
episodes: 32

controllers:
  geometric: {scripted: geometric}
  indi: {scripted: indi}

gates:
  # No controller can remove the GPS's drift, so the second limit is the one that tells them apart.
  - {controller: indi, metric: position_rms_m, max: 0.6}
  - {controller: indi, metric: estimate_rms_m, max: 0.05}
