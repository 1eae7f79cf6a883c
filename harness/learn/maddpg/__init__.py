"""Recurrent MADDPG: a team's shared actor, trained by imitation and then with a central critic."""
