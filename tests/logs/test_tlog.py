import math

import pytest

from firmware_bridge.mavlink.link import mavlink
from harness.logs.tlog import read_tlog


def test_each_vehicle_in_a_tlog_is_a_log_of_its_own():
    frames = []
    for tick in range(50):
        for system in (1, 2):
            mav = mavlink.MAVLink(None, system, 1)
            messages = [
                mav.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_PX4, 128, 0, 4),
                mav.attitude_target_encode(tick * 20, 128, [1, 0, 0, 0], 0, 0, 0, 0.5),
                mav.attitude_encode(tick * 20, 0, 0, 0, math.radians(10 * system), 0, 0),
            ]
            stamp = (1_700_000_000_000_000 + tick * 20_000).to_bytes(8, "big")
            frames += [stamp + message.pack(mav) for message in messages]
    rolls = [log.trace.signals["rate_dps"][:, 0].mean() for log in read_tlog(b"".join(frames))]
    assert rolls == pytest.approx([10, 20])
