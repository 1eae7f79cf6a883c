"""Check a flight controller on the bench."""
