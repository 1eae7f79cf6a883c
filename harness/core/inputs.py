"""What a rate controller is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.core.arrays import Floats32

# The optional sensors, and how many numbers each gives.
SENSOR_WIDTHS = {"rotor_rpm": 4, "accel_mps2": 3}


@dataclass(frozen=True)
class RateInputs:
    """What an aircraft knows at one tick, a row an episode. The arrays are updated in place."""

    setpoint_dps: Floats32  # [N, 3], from the last link frame received
    gyro_dps: Floats32  # [N, 3]
    throttle: Floats32  # [N, 1], 0 to 1
    sticks_us: Floats32  # [N, 3], whole microseconds from centre, with the body axes' signs
    frame: Floats32  # [N], 1 where a link frame arrived since the controller's last tick
    rpm: Floats32  # [N, 4], exact, for Betaflight's RPM filter alone
    link_hz: Floats32  # [N]
    # Those of `SENSOR_WIDTHS` that this source has. A simulated one runs once it is looked up.
    sensors: Mapping[str, Floats32] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Floats32:
        signal: Floats32 = self.sensors[name] if name in SENSOR_WIDTHS else getattr(self, name)
        return signal
