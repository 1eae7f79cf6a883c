"""The closed loop: sticks, sensors, a controller, the plant and the scores."""
