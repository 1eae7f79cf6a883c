"""Stability margins of any rate controller, measured in hover as a black box."""
