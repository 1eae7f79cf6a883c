"""The motor test, and what stops the motors if it fails."""
