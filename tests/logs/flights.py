"""Flights to put in logs: one made of sines, and one flown by the simulator."""

import numpy as np
from scipy.signal import butter, sosfilt

from harness.controllers.base import load_controller
from harness.core.constants import RAD_S_PER_RPM
from harness.scenario.draw import draw
from harness.scenario.load import from_data
from harness.sim import aircraft
from harness.tasks.rate.loop.world import RateWorld

RATES = {"rates_type": 3, "rc_rates": "7,7,7", "rates": "67,67,67", "rc_expo": "0,0,0"}
DEFAULT_TUNE = {**RATES, "rollPID": "45,80,40", "pitchPID": "47,84,46", "yawPID": "45,80,0"}
DEFAULT_TUNE |= {"d_min": "30,34,0", "ff_weight": "120,125,120"}
DEFAULT_TUNE |= {"gyro_lpf1_static_hz": 250, "gyro_lpf1_dyn_hz": "250,500"}
DEFAULT_TUNE |= {"dterm_lpf1_static_hz": 75, "dterm_lpf1_dyn_hz": "75,150"}
DEFAULT_TUNE |= {"gyro_lpf2_static_hz": 500, "dterm_lpf2_static_hz": 150, "dyn_notch_count": 0}
ERROR_DPS = np.array([3, -2, 1])


def sine_flight(seconds=12, ground_s=2, hz=500):
    """In the air the error is ERROR_DPS; on the ground, at each end, there is none."""
    t_s = np.arange(seconds * hz) / hz
    flying = ((t_s >= ground_s) & (t_s < seconds - ground_s))[:, None]
    sticks = np.rint(200 * np.sin(t_s[:, None] * [3, 4, 5])) * flying
    setpoint = np.rint(70 * sticks / 500 + 600 * np.abs(sticks) * sticks / 500**2)
    throttle = 300 * flying
    return {
        "rcCommand": np.column_stack([sticks, 1000 + throttle]),
        "setpoint": np.column_stack([setpoint, throttle]),
        "vbatLatest": 1640 - t_s,
        "gyroADC": setpoint - ERROR_DPS * flying,
        "accSmooth": np.tile([0.0, 0, 2048], (len(t_s), 1)),
        "motor": 158 + throttle + np.array([0, 10, 20, 30]),
    }


def wobble(path, seconds, seed=0):
    """A maneuver of small, quick stick movements on all axes, as flown for tuning."""
    t_s = np.arange(seconds * 250) / 250
    noise = np.random.default_rng(seed).standard_normal((len(t_s), 4))
    moves = sosfilt(butter(2, 5, fs=250, output="sos"), noise, axis=0)
    sticks = moves / moves.std(axis=0) * [0.1, 0.1, 0.08, 0.03] + [0, 0, 0, 0.27]
    rows = np.column_stack([t_s, sticks])
    np.savetxt(path, rows, "%.4f", ",", header="t_s,roll,pitch,yaw,throttle", comments="")
    return {"kind": "sticks", "path": str(path)}


def simulated_scenario(maneuver, seed=0, **airframe):
    turbulence = {"accel_dps2": [300, 300, 100], "corner_hz": 2}
    body = {"mass_g": 550, "inertia_kg_m2": [1.08e-3, 1.47e-3, 2.18e-3], "arm_mm": [75, 75]}
    return from_data(
        {
            "name": "truth",
            "airframe": {**body, "turbulence": turbulence, **airframe},
            "maneuver": maneuver,
            "noise": {"gyro_dps": 1.5},
            "episodes": 1,
            "seed": seed,
            "controllers": {"flown": {"betaflight": "defaults"}},
            "gates": [],
        }
    )


def simulated_flight(scenario):
    """What a blackbox at 500 Hz would hold of the scenario's first episode."""
    episodes = draw(scenario)
    world, controller = RateWorld(episodes, 1000), load_controller(scenario, "flown").start()
    inputs = world.inputs
    controller.reset(inputs)
    rows = []
    for tick in range(world.steps):
        motors = controller.step(inputs)
        if tick % 2 == 0:
            block = controller.blocks[0]
            seen = block["smoothed"][:3, 0], block["filtered"][:, 0], inputs.gyro_dps[0]
            sent = inputs.sticks_us[0], inputs.throttle[0]
            rows.append(np.concatenate([*sent, *seen, motors[0], inputs.rpm[0]]))
        world.step(motors)
    sticks, throttle, setpoint, gyro, raw, motors, rpm = np.split(
        np.array(rows), [3, 4, 7, 10, 13, 17], axis=1
    )
    load = np.mean((rpm * RAD_S_PER_RPM / aircraft.hover_speed(episodes)) ** 2, axis=1)
    return {
        "rcCommand": np.column_stack([sticks, 1000 + 1000 * throttle]),
        "setpoint": np.column_stack([setpoint, 1000 * throttle]),
        "gyroADC": gyro,
        "gyroUnfilt": raw,
        "accSmooth": 2048 * load[:, None] * [0, 0, 1],
        "motor": 48 + 1999 * motors,
        "eRPM": rpm * 14 / 200,
    }


def true_authority_dps2(scenario, command):
    """Roll, pitch and yaw acceleration for a unit mixer command around `command`, from physics."""
    episodes, airframe = draw(scenario), scenario.airframe
    speeds = aircraft.settled_speed(
        aircraft.speed_curve(episodes), command + np.array([-0.01, 0.01])
    )
    newtons = 4 * airframe.rotor.thrust_n_s2 * np.diff(speeds**2)[0] / 0.02
    levers_m = [
        airframe.arm_mm[1] / 1000,
        airframe.arm_mm[0] / 1000,
        airframe.rotor.torque_per_thrust_m,
    ]
    torques = newtons * np.array(levers_m)
    # Yaw also gets the reaction to speeding up the rotors; this is their sum at 5 Hz.
    spin_up = 4 * airframe.rotor.inertia_kg_m2 * np.diff(speeds)[0] / 0.02
    torques[2] = np.hypot(torques[2], 2 * np.pi * 5 * spin_up)
    return np.degrees(torques / airframe.inertia_kg_m2)
