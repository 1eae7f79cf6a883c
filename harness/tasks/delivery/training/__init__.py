"""The delivery policy, its central critic, and their training by R-MADDPG."""
