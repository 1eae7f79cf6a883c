"""Score and gate flight logs."""
