"""Physical constants."""

import math

RAD_S_PER_RPM = math.pi / 30
GRAVITY_MPS2 = 9.80665  # standard gravity
