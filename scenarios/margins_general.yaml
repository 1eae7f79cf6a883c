# The general policy's margins on each of many made-up aircraft, from all of its range.
name: margins_general
extends: train_general
maneuver: {kind: pilot, duration_s: 3}
episodes: 32

controllers:
  general: {policy: raearl_general}

gates:
  - {controller: general, metric: gain_margin_db, min: 6, stat: worst}
  - {controller: general, metric: phase_margin_deg, min: 35, stat: worst}
