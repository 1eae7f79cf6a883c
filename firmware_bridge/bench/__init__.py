"""Read a flight controller on the bench, and test its motors."""
