# GPS that is worse than any in the paper's Table I, and that also drifts, drops out and lags.
extends: delivery
name: delivery_gps_noise
episodes: 4000  # the true rate is near the gate, so 1,000 would often not tell
noise:
  gps_m: {uniform: [3, 5]}
faults:
  gps: {drift_mps: {uniform: [0, 0.05]}, dropout_pct: 10}
  link: {delay_s: {uniform: [0, 0.5]}}

gates:
  - {controller: rmaddpg, metric: completion_pct, min: 95}
  - {controller: rmaddpg, metric: completion_steps, max: 12.2}
  # With such GPS a drone can mistake its side, and fly to its partner's marker. This gate accepts
  # that, so a pass here does not mean that it is safe to fly.
  - {controller: rmaddpg, metric: too_close_pct, max: 3}
