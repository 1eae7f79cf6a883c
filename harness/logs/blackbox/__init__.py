"""Betaflight blackbox logs, binary or exported as CSV."""
