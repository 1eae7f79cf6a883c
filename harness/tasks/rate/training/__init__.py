"""The rate policy, its training environment, and its recipes."""
