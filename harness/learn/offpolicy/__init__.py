"""One off-policy actor-critic. DDPG, TD3 and SAC are settings of it."""
