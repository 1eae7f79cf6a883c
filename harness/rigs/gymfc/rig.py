"""GymFC as a plant, on a server that the rig starts or one that is already running."""

import xml.etree.ElementTree as ET

import numpy as np

from firmware_bridge.ports.address import Address
from harness.core.arrays import Array, Floats, Floats32
from harness.core.constants import RAD_S_PER_RPM
from harness.core.errors import InputError, RigError
from harness.core.flights import Flights
from harness.rigs.gymfc import GymfcConfig
from harness.rigs.gymfc.model import write_in
from harness.rigs.gymfc.server import (
    HOW_TO_START,
    LOOPBACK,
    GazeboServer,
    find_installation,
    read_sdf,
)
from harness.rigs.gymfc.wire import STEP_S, Connection
from harness.rigs.outside import MotorRig, airframe_differences
from harness.scenario.draw import Episodes
from harness.sim import aircraft

MASS_KEYS = ("mass_g", "inertia_kg_m2", "centre_of_mass_mm", "pivoted")
LONGEST_SPIN_UP = 1000  # steps; full throttle takes about 400
SPUN_UP = 0.002  # the share of their speed by which the rotors may still be short
PROBE_STEPS = 40  # about one time constant of a rotor


class GymfcPlant:
    """GymFC samples its sensors before it steps, so a reply shows the state before its command.

    That is exactly a plant whose commands act a tick late, so the lag is counted as the first
    millisecond of `latency_ms`, and the rates that are scored are the true ones.
    """

    tick_hz = 1 / STEP_S
    lag_ticks = 1

    def __init__(self, address: Address | None, own_masses: bool, isolated: bool) -> None:
        self._address, self._own_masses, self._isolated = address, own_masses, isolated
        self._server: GazeboServer | None = None
        self._connection: Connection | None = None
        self._model = b""
        self._reads_rpm_as_rad_s = False

    def load(self, episode: Episodes) -> None:
        if len(episode) != 1:
            raise InputError("GymFC holds one aircraft, so it flies one episode at a time")
        self._curve = aircraft.speed_curve(episode)
        if self._address is None:
            self._start(episode)
        elif self._connection is None:
            self._connection = Connection(self._address.host, self._address.port, HOW_TO_START)
            self._probe(self._connection)

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        self.load(episodes)
        assert self._connection is not None
        self._connection.reset()
        wanted_rpm = aircraft.settled_speed(self._curve, throttle) / RAD_S_PER_RPM
        for _ in range(LONGEST_SPIN_UP):
            rpm = self.step(np.full((1, 4), throttle[0], np.float32))[1]
            if np.abs(rpm / wanted_rpm - 1).max() < SPUN_UP:
                return
        raise RigError(
            f"GymFC's rotors reach {rpm.mean():.0f} rpm at throttle {throttle[0]:.2f}, where NF1's "
            f"reach {wanted_rpm[0]:.0f}; it must load NF1's model.sdf"
        )

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        assert self._connection is not None
        commands = self._for_stock_model(motors[0]) if self._reads_rpm_as_rad_s else motors[0]
        state = self._connection.step(commands.tolist())
        # NumPy reads a list many times faster than protobuf's own container.
        rate_dps, rpm = state.imu_angular_velocity_rpy[:], state.esc_motor_angular_velocity[:]
        return np.array([rate_dps]), np.array([rpm])

    def finish(self, flights: Flights) -> dict[str, object]:
        corrected_in = "commands" if self._reads_rpm_as_rad_s else "model"
        return {
            "simulator": "GymFC",
            "server": str(self._address or "started by the harness"),
            "step_ms": 1e3 * STEP_S,
            "rotor_speed_corrected_in": corrected_in,
        }

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        if self._server is not None:
            self._server.stop()
        self._connection = self._server = None
        self._model = b""

    def _start(self, episode: Episodes) -> None:
        """GymFC reads its model only at the start, so other masses need another server."""
        installation = find_installation()
        model = write_in(read_sdf(installation.twin / "model.sdf"), episode, self._own_masses)
        if (text := ET.tostring(model)) != self._model:
            self.close()
            server = self._server = GazeboServer(installation, model, self._isolated)
            self._connection = Connection(LOOPBACK, server.port, HOW_TO_START, server.udp)
            self._connection.reset(self._server.still_starting)
            self._model = text

    def _probe(self, connection: Connection) -> None:
        """At idle, the model as shipped soon passes the speed that it should only approach."""
        connection.reset()
        for _ in range(PROBE_STEPS):
            state = connection.step([0.0] * 4)
        idle_rpm = self._curve[0, 0] / RAD_S_PER_RPM
        self._reads_rpm_as_rad_s = bool(max(state.esc_motor_angular_velocity) > 2 * idle_rpm)

    def _for_stock_model(self, commands: Array) -> Array:
        """The commands at which the uncorrected curve gives the right speeds. None is clipped."""
        idle, linear, square, _ = self._curve[0]
        wanted = (idle + commands * (linear + commands * square)) * RAD_S_PER_RPM
        return np.asarray(
            (np.sqrt(linear**2 - 4 * square * (idle - wanted)) - linear) / (2 * square)
        )


class GymfcRig(MotorRig):
    config: GymfcConfig

    def check(self) -> None:
        super().check()
        self._address = self.config.address("udpout")
        changes = airframe_differences(self.aircraft.airframe, "nf1")
        masses = [key for key in changes if key.removeprefix("airframe.") in MASS_KEYS]
        others = [key for key in changes if key not in masses]
        self.refuse(others, "it flies NF1's arms and rotors, as in nf1 and nf1_550g")
        masses += self.mass_faults
        self._own_masses = not masses
        if self._address is not None:
            reason = "a running server's model is fixed; leave out --link, and the rig starts one"
            self.refuse(masses + self.payload_keys, reason)
        for name, loop_hz in self.loops_hz.items():
            steps = GymfcPlant.tick_hz / loop_hz
            if abs(steps - round(steps)) > 1e-3 * steps:
                raise InputError(
                    f"controllers.{name}: GymFC steps at 1000 Hz, so it cannot hold a loop_hz "
                    f"of {loop_hz:g}"
                )
        if self.least_latency_s < STEP_S / 2:
            self.refuse(["latency_ms under 0.5"], "its sensors are a step old")

    def open(self) -> GymfcPlant:
        return GymfcPlant(self._address, self._own_masses, isolated=not self.config.shared_network)
