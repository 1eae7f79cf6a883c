"""The C export. `source` prints the operations that `harness.controllers.graph` reads in a policy.

`host` builds that C for this computer, and `cortex_m` for a flight controller's processor.
"""
