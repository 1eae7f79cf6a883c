"""MAVLink: the link, a vehicle on it, and its parameters."""
