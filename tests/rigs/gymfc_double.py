"""A stand-in for GymFC's server, with its sensor lag, stale resets and unit defect.

It shares no code with the harness: it packs its own protobuf, and reads its aircraft from an SDF
file. Run as a program, it takes the place of `gzserver`.
"""

import os
import socket
import struct
import subprocess
import sys
import threading
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np

ROTORS = [(-0.0805, -0.07, -1), (0.0805, -0.07, 1), (-0.0805, 0.07, 1), (0.0805, 0.07, -1)]
ROTOR_INERTIA = 4.2424e-6


def stock_model():
    """NF1's masses in one link and four propellers, in the layout of GymFC's file."""

    def link(name, pose, mass, moments):
        inertia = "".join(f"<i{a}{a}>{i}</i{a}{a}>" for a, i in zip("xyz", moments, strict=True))
        return (
            f"<link name='{name}'><pose>{pose} 0 0 0</pose><visual name='v'/>"
            f"<inertial><mass>{mass}</mass><inertia>{inertia}</inertia></inertial></link>"
        )

    curve = "".join(
        f"<term{n}Coefficient>{value}</term{n}Coefficient>"
        for n, value in enumerate((-14229.32, 39125.59, 86.67), 1)
    )
    props = "".join(
        link(f"prop_{n}", f"{x} {y} 0.058", 0.00511, (2.158e-6, 2.156e-6, ROTOR_INERTIA))
        + f"<plugin><escTransferFunction>{curve}</escTransferFunction></plugin>"
        for n, (x, y, _) in enumerate(ROTORS, 1)
    )
    frame = link("frame", "0 0 0.03277", 0.3705, (6.477e-4, 8.900e-4, 1.3026e-3))
    pivot = "<plugin><centerOfThrust><offset>0 0 0.058</offset></centerOfThrust></plugin>"
    return f"<sdf><model name='nf1'>{pivot}{frame}{props}</model></sdf>"


def vector(text):
    return np.array(text.split()[:3], float)


class Aircraft:
    def __init__(self, sdf):
        model = ET.fromstring(sdf).find("model")
        pivot = vector(model.findtext("plugin/centerOfThrust/offset"))
        self.inertia, self.mass, moment = np.zeros((3, 3)), 0.0, np.zeros(3)
        for link in model.findall("link"):
            mass, at = float(link.findtext("inertial/mass")), vector(link.findtext("pose")) - pivot
            names = [["".join(sorted(a + b)) for b in "xyz"] for a in "xyz"]
            own = [[float(link.findtext(f".//i{name}", 0)) for name in row] for row in names]
            self.inertia += own + mass * (at @ at * np.eye(3) - np.outer(at, at))
            self.mass, moment = self.mass + mass, moment + mass * at
        self.centre_of_mass = moment / self.mass  # from the pivot
        self.arms = np.array([(x, y, 0.058) for x, y, _ in ROTORS]) - pivot
        self.spins = np.array([spin for *_, spin in ROTORS])
        self.curve = [float(term.text) for term in model.find(".//escTransferFunction")]
        self.compliance = np.linalg.inv(self.inertia - np.diag([0, 0, 4 * ROTOR_INERTIA]))
        self.reset()

    def reset(self):
        self.rate, self.speed, self.steps = np.zeros(3), np.zeros(4), 0

    def step(self, u):
        a, b, c = self.curve
        torque = np.clip(1e-4 * (a * u * u + b * u + c - self.speed), -0.1, 0.05)
        (p, q, r), (x, y, z) = self.rate, self.arms.T
        vx, vy, vz = q * z - r * y, r * x - p * z, p * y - q * x
        thrust = 9.375e-7 * self.speed**2
        fz = thrust * np.maximum(1 - np.sqrt(vx * vx + vy * vy + vz * vz) / 25, 0)
        fx, fy = -8e-5 * self.speed * vx, -8e-5 * self.speed * vy
        hx, hy, hz = self.inertia @ self.rate
        hz += ROTOR_INERTIA * self.spins @ self.speed
        moment = (
            y @ fz - z @ fy - q * hz + r * hy,
            z @ fx - x @ fz - r * hx + p * hz,
            x @ fy - y @ fx - self.spins @ (0.0086 * thrust + torque) - p * hy + q * hx,
        )
        change = 1e-3 * self.compliance @ moment
        self.rate = self.rate + change
        self.speed = self.speed + 1e-3 * torque / ROTOR_INERTIA - self.spins * change[2]
        self.steps += 1

    def sensors(self):
        gyro, rpm = np.degrees(self.rate), np.abs(self.speed) * 30 / np.pi
        return struct.pack("<BB3fBB4f", 0x12, 12, *gyro, 0x2A, 16, *rpm)


class GymfcDouble:
    """`fault(steps)` may return "freeze", "die" or "step twice"."""

    def __init__(self, sdf=None, port=0, fault=lambda steps: None):
        self.aircraft, self.fault = Aircraft(sdf or stock_model()), fault
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", port))
        self.address = self.socket.getsockname()
        self.link = f"udpout:127.0.0.1:{self.address[1]}"
        self.steps_requested = 0

    def serve(self):
        aircraft, sensors, first = self.aircraft, self.aircraft.sensors(), True
        with self.socket:
            while (request := self.socket.recvfrom(1024))[0]:
                *motors, control = struct.unpack("<2x4fxB", request[0])
                if control:
                    still = np.abs(np.degrees(aircraft.rate)).max() < 0.017
                    aircraft.reset()
                    sensors = sensors if still else aircraft.sensors()
                else:
                    self.steps_requested += 1
                    fault = self.fault(aircraft.steps)
                    if fault == "die":
                        return
                    if fault == "freeze":
                        continue
                    for _ in range(1 + (fault == "step twice")):
                        sensors = aircraft.sensors()
                        aircraft.step(np.array(motors))
                if not first:  # the real plugin may lose its first reply too
                    stamp = struct.pack("<Bf", 0x0D, aircraft.steps / 1000)
                    self.socket.sendto(stamp + sensors + b"\x68\x00", request[1])
                first = False

    def __enter__(self):
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()
        return self

    def __exit__(self, *_):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stop:
            stop.sendto(b"", self.address)
        self.thread.join()


def install(folder, monkeypatch):
    """A clone of GymFC whose `gzserver` is this file. Returns the file that lists its processes."""
    import pytest  # not at the top, since `gzserver` should start quickly

    if subprocess.run("unshare -rn true", shell=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    assets, twin = folder / "gymfc/envs/assets/gazebo", folder / "examples/gymfc_nf/twins/nf1"
    started = folder / "started"
    files = {
        twin / "model.sdf": stock_model(),
        twin / "plugins/build/libgazebo_motor_model.so": "",
        twin / "plugins/build/libgazebo_imu_plugin.so": "",
        assets / "plugins/build/libFlightControllerPlugin.so": "",
        assets / "worlds/attitude.world": "<sdf><world name='default'/></sdf>",
        started: "",
        folder / "gzserver": f'#!/bin/sh\necho $$ >> "{started}"\n'
        f'exec "{sys.executable}" "{__file__}"\n',
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (folder / "gzserver").chmod(0o755)
    monkeypatch.setenv("GYMFC_HOME", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return started


if __name__ == "__main__":
    model = Path(os.environ["GYMFC_DIGITAL_TWIN_SDF"]).read_text()
    GymfcDouble(model, int(os.environ["GYMFC_SITL_PORT"])).serve()
