# What `dual_nf1` is trained on: the aircraft and faults of `raearl_nf1`, at half its loop rate.
# The trainer's adversaries do the pushing.
name: train_dual_nf1
extends: train_nf1
loop_hz: 500
