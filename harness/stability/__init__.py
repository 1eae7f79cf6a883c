"""Stability margins of any controller of one aircraft, measured by flying it in a hover."""
