"""Run a policy on a companion computer."""
