"""A model of the acro loop of Betaflight 4.5, from sticks to motors."""
