"""Recurrent MADDPG: a team's shared actor, trained with a central critic."""
