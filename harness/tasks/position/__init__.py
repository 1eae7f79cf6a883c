"""Position tracking: one aircraft flies free along a path."""
