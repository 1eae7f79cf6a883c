# For `--rig airsim`, and for the built-in rig to compare it with: AirSim's own vehicle flies a figure
# of eight. The loop rate and the latency suit AirSim's physics step of 3 ms.
name: airsim_figure_eight
task: position_tracking
airframe: airsim
trajectory: {kind: figure_eight, size_m: 1, period_s: 5.5, laps: 1}
settle_s: 3.5
loop_hz: 333.333
latency_ms: 3
episodes: 32

controllers:
  geometric: {scripted: geometric}
  indi: {scripted: indi}

gates:
  - {controller: geometric, metric: position_rms_m, max: 0.02}
  - {controller: indi, metric: position_rms_m, max: 0.02}
