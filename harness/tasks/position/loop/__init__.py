"""The compiled loop of position tracking."""
