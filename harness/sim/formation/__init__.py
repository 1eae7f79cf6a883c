"""Drones that are flown by velocity, and their cameras."""
