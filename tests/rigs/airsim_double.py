"""A stand-in for AirSim's RPC server in its three dialects, with the traps of the real one.

It shares no code with the harness. Its clock falls short at random, moves reply only when they
are cancelled, a goal lapses after 60 ms, and `reset` drops control but keeps the wind.
"""

import contextlib
import json
import math
import random
import re
import socket
import threading

import msgpack
import numpy as np

XYZ = ("x_val", "y_val", "z_val")
INERTIA = np.array([0.00672, 0.00804, 0.01428])
# Torque in forward-right-down axes from each motor at full thrust.
TORQUES = 4.129 * np.array([[-1, 1, 1, -1], [1, -1, 1, -1], [1, 1, -1, -1]])
TORQUES *= np.array([[0.16087], [0.16087], [0.013294]])


class Vehicle:
    def __init__(self, keys):
        self.spawn = np.array([keys.get(axis, 0.0) for axis in "XYZ"])
        self.position, self.velocity, self.rate, self.acceleration = np.zeros((4, 3))
        self.attitude = (1.0, 0.0, 0.0, 0.0)
        self.rotors, self.commands = np.zeros((2, 4))
        self.yaw, self.goal, self.goal_age = 0.0, None, 0.0
        self.controlled = self.armed = False
        self.move = None
        self.hit_ns = None

    def step(self, dt, wind):
        self.goal_age += dt
        kind, goal = self.goal if self.armed and self.goal and self.goal_age < 0.06 else (None, 0)
        if kind == "velocity":
            north, east, down, yaw_dps = goal
            wanted = np.array([north, east, down]) + 0.1 * wind
            self.velocity += (wanted - self.velocity) * dt / 0.4
            self.rate[2] += (math.radians(yaw_dps) - self.rate[2]) * dt / 0.4
            self.yaw += self.rate[2] * dt
            self.attitude = (math.cos(self.yaw / 2), 0.0, 0.0, math.sin(self.yaw / 2))
        elif kind == "motors":
            self.rotors += (self.commands - self.rotors) * (1 - math.exp(-dt / 0.005))
            self.commands = np.array(goal)
            self.rate += TORQUES @ self.rotors / INERTIA * dt
            self.fly(dt, wind)
        else:
            self.velocity[:] = 0
        self.position += self.velocity * dt
        if self.position[2] > 0:  # the ground
            self.position[2] = self.velocity[2] = 0
            self.rate[:] = 0

    def fly(self, dt, wind):
        (w, x, y, z), (p, q, r) = self.attitude, (self.rate * dt / 2).tolist()
        turned = np.array([[1, -p, -q, -r], [p, 1, r, -q], [q, -r, 1, p], [r, q, -p, 1]]) @ [
            w,
            x,
            y,
            z,
        ]
        self.attitude = w, x, y, z = (turned / math.hypot(*turned)).tolist()
        down = np.array([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])
        air = self.velocity - wind
        drag = 0.0065 * air * abs(air)
        self.acceleration = [0, 0, 9.81] - 4.129 * self.rotors.sum() * down - drag
        self.velocity += self.acceleration * dt


class AirsimDouble:
    """`fault(calls)` may return "freeze", "die", "stall" (its clock), "overrun" or "run on"."""

    def __init__(self, settings, family="AirSim", fault=lambda calls: None, cameras=True):
        self.settings, self.family, self.fault, self.cameras = settings, family, fault, cameras
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.link = f"tcp:127.0.0.1:{self.listener.getsockname()[1]}"
        self.random = random.Random(0)
        self.time_ns, self.paused, self.wind = 1_798_875_020_244_744_704, False, np.zeros(3)
        self.objects, self.filters, self.methods, self.clients = {}, {}, [], 0
        self.reset()

    def __enter__(self):
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def serve(self):
        while True:
            try:
                self.connection, _ = self.listener.accept()
            except OSError:
                return
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.clients += 1
            with self.connection, contextlib.suppress(OSError):
                self.talk()
            self.clients -= 1

    def talk(self):
        unpacker = msgpack.Unpacker()
        while data := self.connection.recv(65536):
            unpacker.feed(data)
            for _, self.call_id, method, params in unpacker:
                self.methods.append(method)
                self.trouble = self.fault(len(self.methods))
                if self.trouble == "die":
                    return
                if self.trouble == "freeze":
                    continue
                try:
                    result = getattr(self, method)(*params)
                except Exception as error:
                    self.reply(self.call_id, None, f"rpclib: '{method}' threw {error!r}")
                else:
                    if not method.startswith("move"):
                        self.reply(self.call_id, result)

    def reply(self, call_id, result, error=None):
        self.connection.sendall(msgpack.packb([1, call_id, error, result]))

    def struct(self, **fields):
        return list(fields.values()) if self.family == "Colosseum" else fields

    def parts(self, struct, *names):
        if isinstance(struct, list) != (self.family == "Colosseum"):
            raise TypeError("std::bad_cast")
        return struct[: len(names)] if isinstance(struct, list) else [struct[n] for n in names]

    def vec(self, values):
        return self.struct(**dict(zip(XYZ, map(float, values), strict=False)))

    def xyz(self, struct):
        return np.array(self.parts(struct, *XYZ), float)

    def set_goal(self, name, kind, goal):
        self.cancelLastTask(name)
        vehicle = self.vehicles[name]
        vehicle.move = self.call_id
        if vehicle.controlled:
            vehicle.goal, vehicle.goal_age = (kind, goal), 0.0

    def camera(self, camera, image_type, name, last):
        if isinstance(last, str) != (self.family == "Cosys-AirSim"):
            raise TypeError("std::bad_cast")
        return self.settings["Vehicles"][name]["Cameras"][camera]

    def touches(self, vehicle):
        return vehicle.position[2] >= 0

    # The server's methods, under its own names.

    def getServerVersion(self):
        return 4 if self.family == "Cosys-AirSim" else 1

    def getSettingsString(self):
        return json.dumps(self.settings)

    def reset(self):
        self.vehicles = {name: Vehicle(keys) for name, keys in self.settings["Vehicles"].items()}
        for vehicle in self.vehicles.values():
            vehicle.hit_ns = self.time_ns  # it lies on the ground

    def simIsPaused(self):
        return self.paused

    def simPause(self, paused):
        self.paused = paused

    def simContinueForTime(self, seconds):
        speed = self.settings.get("ClockSpeed", 1)
        dt, steps = 0.003 * min(speed, 1), math.ceil(seconds * max(int(speed), 1) / 0.003)
        steps -= self.random.randint(0, steps) * (self.random.random() < 0.3)
        troubled = {"stall": 0, "overrun": steps + 2, "run on": steps + 100}
        for _ in range(troubled.get(self.trouble, steps)):
            self.time_ns += round(dt * 1e9)
            for vehicle in self.vehicles.values():
                vehicle.step(dt, self.wind)
                if self.touches(vehicle):
                    vehicle.hit_ns = self.time_ns

    def simSetWind(self, wind):
        self.wind = self.xyz(wind)

    def enableApiControl(self, enabled, name):
        self.vehicles[name].controlled = enabled

    def isApiControlEnabled(self, name):
        return self.vehicles[name].controlled

    def armDisarm(self, arm, name):
        self.vehicles[name].armed = arm and self.vehicles[name].controlled
        return self.vehicles[name].controlled

    def cancelLastTask(self, name):
        if self.vehicles[name].move is not None:
            self.reply(self.vehicles[name].move, False)
            self.vehicles[name].move = None

    def moveByMotorPWMs(self, front_right, rear_left, front_left, rear_right, duration, name):
        self.set_goal(name, "motors", (front_right, rear_left, front_left, rear_right))

    def moveByVelocity(self, north, east, down, duration, drivetrain, yaw_mode, name):
        is_rate, yaw_dps = self.parts(yaw_mode, "is_rate", "yaw_or_rate")
        self.set_goal(name, "velocity", (north, east, down, yaw_dps * is_rate))

    def simGetVehiclePose(self, name):
        return self.struct(position=self.vec([0, 0, 0]), orientation=self.turn([1, 0, 0, 0]))

    def turn(self, attitude):
        return self.struct(**dict(zip(("w_val", *XYZ), attitude, strict=True)))

    def getMultirotorState(self, name):
        vehicle, zero = self.vehicles[name], self.vec([0, 0, 0])
        kinematics = self.struct(
            position=self.vec(vehicle.position),
            orientation=self.turn(vehicle.attitude),
            linear_velocity=self.vec(vehicle.velocity),
            angular_velocity=self.vec(vehicle.rate),
            linear_acceleration=self.vec(vehicle.acceleration),
            angular_acceleration=zero,
        )
        return self.struct(
            collision=None,
            kinematics_estimated=kinematics,
            gps_location=None,
            timestamp=self.time_ns,
        )

    def simGetCollisionInfo(self, name):
        hit_ns, self.vehicles[name].hit_ns = self.vehicles[name].hit_ns, None
        return self.struct(has_collided=bool(hit_ns), penetration_depth=0.0, time_stamp=hit_ns or 0)

    def simSetKinematics(self, kinematics, ignore_collision, name):
        vehicle, keys = self.vehicles[name], ("linear_velocity", "angular_velocity")
        position, turn, velocity, rate = self.parts(kinematics, "position", "orientation", *keys)
        vehicle.position, vehicle.velocity, vehicle.rate = map(self.xyz, (position, velocity, rate))
        vehicle.attitude = w, *_, z = self.parts(turn, "w_val", *XYZ)
        vehicle.yaw = 2 * math.atan2(z, w)

    def getRotorStates(self, name):
        rotors = [
            self.struct(thrust=4.129 * u, torque_scaler=0.055 * u, speed=669.86 * math.sqrt(u))
            for u in self.vehicles[name].rotors.tolist()
        ]
        return self.struct(rotors=rotors, timestamp=self.time_ns)

    def simListAssets(self):
        return ["Cube", "Sphere"]

    def simListSceneObjects(self, pattern):
        return [name for name in self.objects if re.fullmatch(pattern, name)]

    def simSpawnObject(self, name, asset, pose, scale, physics, blueprint):
        self.objects[f"{name}_0"] = [self.xyz(self.parts(pose, "position")[0]), self.xyz(scale)]
        return f"{name}_0"

    def simSetObjectPose(self, name, pose, teleport):
        self.objects[name][0] = self.xyz(self.parts(pose, "position")[0])
        return True

    def simDestroyObject(self, name):
        return self.objects.pop(name, None) is not None

    def simClearDetectionMeshNames(self, camera, image_type, name, last):
        self.filters.pop((name, camera), None)

    def simAddDetectionFilterMeshName(self, camera, image_type, pattern, name, last):
        self.filters[name, camera] = pattern

    def simSetDetectionFilterRadius(self, camera, image_type, radius_cm, name, last):
        self.camera(camera, image_type, name, last)

    def simGetDetections(self, camera, image_type, name, last):
        mount, vehicle = self.camera(camera, image_type, name, last), self.vehicles[name]
        eye = vehicle.spawn + vehicle.position + [0, 0, mount["Z"]]
        cos, sin, found = math.cos(vehicle.yaw), math.sin(vehicle.yaw), []
        for label, (centre, size) in self.objects.items() if self.cameras else ():
            corners = centre - eye + size / 2 * [[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]]
            ahead, right, below = (corners @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]).T
            depth, down = (below, -ahead) if mount["Pitch"] else (ahead, below)
            pixels = np.c_[right, down] / np.maximum(depth, 1e-3)[:, None] * 320 + [320, 240]
            inside = (pixels.clip(0, [640, 480]) == pixels).all(1).any()
            if inside and label.startswith(self.filters[name, camera].rstrip("*")):
                pixels = pixels.clip(0, [640, 480])
                box = self.struct(min=self.vec(pixels.min(0)), max=self.vec(pixels.max(0)))
                found.append(self.struct(name=label, geo_point=None, box2D=box))
        return found
