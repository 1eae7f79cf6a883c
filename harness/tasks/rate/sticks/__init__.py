"""What the pilot asks for, and the radio link that carries it."""
