"""Physical constants."""

import math

RAD_S_PER_RPM = math.pi / 30
AIR_KG_M3 = 1.225  # at sea level
GRAVITY_MPS2 = 9.80665  # standard gravity
WASH_MEMORY_MS = 500.0  # how long after a lack of thrust real flights show propeller wash
