"""What a rate controller is given."""

from dataclasses import dataclass

from harness.core.arrays import Floats32


@dataclass(frozen=True)
class RateInputs:
    """What an aircraft knows at one tick, a row an episode. The arrays are updated in place."""

    setpoint_dps: Floats32  # [N, 3], from the last link frame received
    gyro_dps: Floats32  # [N, 3]
    throttle: Floats32  # [N, 1], 0 to 1
    sticks_us: Floats32  # [N, 3], whole microseconds from centre, with the body axes' signs
    frame: Floats32  # [N], 1 where a link frame arrived since the controller's last tick
    rpm: Floats32  # [N, 4], as ESC telemetry reports it
    link_hz: Floats32  # [N]

    def __getitem__(self, name: str) -> Floats32:
        signal: Floats32 = getattr(self, name)
        return signal
