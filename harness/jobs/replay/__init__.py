"""Play recorded inputs through a controller, open loop."""
