"""The node in its own process, over real rclpy on loopback. `.ci/devices` runs these."""

import math
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import pytest
import rclpy
from geometry_msgs.msg import PoseStamped, TwistStamped
from sensor_msgs.msg import Imu
from std_msgs.msg import Bool, Float32MultiArray

from harness.core.shipped import locate
from tests.firmware_bridge import graphs

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
NODE = [sys.executable, "-m", "firmware_bridge.ros_node", "--ros-args"]


class Peer:
    def __init__(self, node, process):
        self.node, self.process = node, process
        self.heard = {"motors": [], "motors_valid": [], "cmd_vel": [], "cmd_vel_body": []}
        kinds = (Float32MultiArray, Bool, TwistStamped, TwistStamped)
        for topic, kind in zip(self.heard, kinds, strict=True):
            node.create_subscription(kind, topic, self.heard[topic].append, 100)
        self.imu = node.create_publisher(Imu, "imu", 1)
        self.target = node.create_publisher(TwistStamped, "rate_target", 1)
        self.observation = node.create_publisher(Float32MultiArray, "observation", 1)
        self.pose = node.create_publisher(PoseStamped, "pose", 1)

    def until(self, condition, repeat=lambda: None):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline and self.process.poll() is None
            repeat()
            self.spin(0.02)

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left)

    def send(self, gyro_x=0.0, age_s=0, ticks=None, gyro_z=0.0):
        """A roll target of 10 deg/s at half throttle, and a sample."""
        now_ns = self.node.get_clock().now().nanoseconds - age_s * 10**9
        now_ns -= now_ns % round(1e9 / ticks) if ticks else 0
        target, imu = TwistStamped(), Imu()
        target.header.stamp = imu.header.stamp = rclpy.time.Time(nanoseconds=now_ns).to_msg()
        target.twist.angular.x, target.twist.linear.z = math.radians(10), 0.5
        imu.angular_velocity.x, imu.angular_velocity.z = gyro_x, gyro_z
        self.target.publish(target)
        self.imu.publish(imu)

    def motors(self):
        return list(self.heard["motors"][-1].data) if self.heard["motors"] else []

    def stopped(self):
        valid = self.heard["motors_valid"]
        return self.motors() == [0] * 4 and valid and not valid[-1].data


@contextmanager
def running(policy, *parameters):
    space = f"/test_{uuid.uuid4().hex}"
    rclpy.init()
    node = rclpy.create_node("peer", namespace=space)
    command = [*NODE, "-r", f"__ns:={space}", "-p", f"policy:={policy}", *parameters]
    with subprocess.Popen(command) as process:
        try:
            yield Peer(node, process)
        finally:
            process.kill()
            node.destroy_node()
            rclpy.shutdown()


def test_motors_follow_the_policy_and_stop_on_every_fault(tmp_path):
    with running(graphs.rate_policy(tmp_path / "pi.onnx", 50), "-p", "stale_ms:=1000") as peer:

        def flying():
            peer.until(lambda: any(peer.motors()), lambda: peer.send(ticks=50))

        peer.until(peer.stopped)
        flying()
        first = next(message.data for message in peer.heard["motors"] if any(message.data))
        assert list(first) == pytest.approx(0.5 + graphs.MIX[0] * 10 * (graphs.P + graphs.I / 50))
        peer.until(lambda: any(message.data for message in peer.heard["motors_valid"]))
        for fault in (lambda: peer.send(math.nan), lambda: peer.send(age_s=5), lambda: None):
            flying()
            peer.until(peer.stopped, fault)
        flying()
        peer.process.send_signal(signal.SIGTERM)
        assert peer.process.wait(30) == 0
        peer.spin(1)
        assert peer.stopped()


def test_props_out_turns_the_yaw_command_round(tmp_path):
    policy = graphs.rate_policy(tmp_path / "pi.onnx", 50)
    with running(policy, "-p", "stale_ms:=1000", "-p", "props_out:=true") as peer:
        peer.until(lambda: any(peer.motors()), lambda: peer.send(ticks=50, gyro_z=-0.1))
        assert graphs.MIX[2] @ peer.motors() < 0


def test_cmd_vel_is_in_world_axes_and_halts_without_a_pose_or_an_observation(tmp_path):
    with running(graphs.delivery_policy(tmp_path / "delivery.onnx")) as peer:
        seen = Float32MultiArray(data=[9.0, -9.0, 90.0] + [0.0] * 29)
        observing = peer.node.create_timer(0.8, lambda: peer.observation.publish(seen))

        def face_north():
            pose = PoseStamped()
            pose.header.stamp, pose.header.frame_id = peer.node.get_clock().now().to_msg(), "map"
            pose.pose.orientation.w = pose.pose.orientation.z = math.sqrt(0.5)
            peer.pose.publish(pose)

        def last(topic):
            twist = peer.heard[topic][-1].twist if peer.heard[topic] else None
            return twist and tuple(
                round(n, 3) for n in (twist.linear.x, twist.linear.y, twist.angular.z)
            )

        peer.until(lambda: peer.heard["cmd_vel"] or len(peer.heard["cmd_vel_body"]) > 10)
        assert peer.heard["cmd_vel"] == []
        peer.until(lambda: last("cmd_vel_body") == (1.5, -1.5, 0.524))  # ahead, and to the right
        peer.until(lambda: last("cmd_vel") == (1.5, 1.5, 0.524), face_north)  # east, and north
        assert peer.heard["cmd_vel"][-1].header.frame_id == "map"
        peer.until(lambda: last("cmd_vel") == (0, 0, 0))
        peer.until(lambda: any(last("cmd_vel")), face_north)
        observing.cancel()
        peer.until(lambda: last("cmd_vel") == last("cmd_vel_body") == (0, 0, 0), face_north)
        peer.spin(2)
        for messages in peer.heard.values():
            messages.clear()
        peer.spin(0.5)
        assert not any(peer.heard.values())


def test_the_dual_policy_answers_and_its_rate_is_reported(capsys):
    with running(locate("policy", "dual_nf1"), "-p", "stale_ms:=1000") as peer:
        peer.until(peer.stopped)
        peer.until(peer.target.get_subscription_count)
        peer.heard["motors"].clear()
        timer = peer.node.create_timer(1 / 500, lambda: peer.send(ticks=500))
        peer.until(lambda: any(any(message.data) for message in peer.heard["motors"]))
        peer.heard["motors"].clear()
        peer.spin(3)
        timer.cancel()
        answers = [message.data for message in peer.heard["motors"]]
    assert all(0 <= motor <= 1 for motors in answers for motor in motors)
    with capsys.disabled():
        print(f"\nvalid answers a second, of 500 asked for: {sum(map(any, answers)) / 3:.0f}")


def test_a_missing_policy_is_bad_input():
    result = subprocess.run([*NODE, "-p", "policy:=nowhere"], capture_output=True, text=True)
    assert (result.returncode, "nowhere" in result.stderr) == (2, True)
