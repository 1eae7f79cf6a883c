"""Rate tracking: follow a pilot's sticks by commanding four motors."""
