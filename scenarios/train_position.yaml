# What `raearl_position` is trained on. `any_aircraft` puts each episode on a quadcopter of its own,
# with the payload scaled to it. A skewed range is mostly near its low end.
name: train_position
task: position_tracking
airframe: x500
trajectory:
  kind: figure_eight
  size_m: {uniform: [0.5, 1.1]}
  period_s: {uniform: [3.3, 9], skew: 2}
  laps: 1
  height_m: 5
settle_s: 4.2
latency_ms: {uniform: [0, 20]}
payload:
  mass_g: {uniform: [0, 350], skew: 3}
  rope_m: {uniform: [0.3, 1]}
noise: {gyro_dps: {uniform: [0, 1.5]}}
faults:
  motor:
    index: {uniform: [0, 4]}
    thrust_loss_pct: {uniform: [0, 10], skew: 4}
  wind:
    speed_mps: {uniform: [0, 5], skew: 4}
    heading_deg: {uniform: [0, 360]}
    gust_mps: {uniform: [0, 1], skew: 4}
episodes: 32

controllers:
  geometric: {scripted: geometric}

gates: []
