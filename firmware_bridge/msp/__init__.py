"""Betaflight's MultiWii Serial Protocol."""
