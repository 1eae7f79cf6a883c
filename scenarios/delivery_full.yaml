# Two whole X500s carry a bar on two ropes, in a light wind. Their cameras tilt with them.
extends: delivery
name: delivery_full
dynamics: full
payload:
  mass_g: {uniform: [200, 1000]}
faults:
  wind: {speed_mps: {uniform: [0, 3]}, direction_deg: {uniform: [-180, 180]}}

gates:
  - {controller: rmaddpg, metric: completion_pct, min: 95}
  - {controller: rmaddpg, metric: completion_steps, max: 12.2}
  - {controller: rmaddpg, metric: too_close_pct, max: 1.5}
