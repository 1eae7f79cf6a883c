"""Delivery: two drones carry one load to a pair of ground markers."""
