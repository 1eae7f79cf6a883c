"""The C export. `graph` reads a policy into `operations`, which `source` prints.

`host` builds that C for this computer, and `cortex_m` for a flight controller's processor.
"""
