"""Training a position policy: a warm start by back-propagation, and then RAEARL."""
