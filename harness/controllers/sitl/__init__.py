"""A build of Betaflight for software in the loop (SITL), flown in lockstep as a controller."""
