"""A ROS 2 node around the same control step as `harness serve`.

    python -m firmware_bridge.ros_node --ros-args -p policy:=policies/dual_nf1

Axes and units are those of REP 103: forward-left-up, m/s and rad/s.
"""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import rclpy
from geometry_msgs.msg import PoseStamped, TwistStamped
from rclpy.executors import ExternalShutdownException
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu
from std_msgs.msg import Bool, Float32MultiArray

from firmware_bridge.delivery import OBSERVATION_SIZE, turned
from firmware_bridge.errors import InputError, RigError
from firmware_bridge.runtimes.runtime import LoadedPolicy, load_policy
from firmware_bridge.serve.dialect import Dialect, dialect
from firmware_bridge.serve.loops import SETPOINT_EVERY_S, STALE_S, Fault, RateLoop, delivery_loop
from firmware_bridge.signals import ending_in_order

# Only the newest input matters, and a best-effort reader hears both kinds of publisher.
_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_POSE_STALE_S = 0.3  # in which the fastest turn changes the heading by 9°


def _now_s(node: Any) -> float:
    return float(node.get_clock().now().nanoseconds / 1e9)


def _stamp_s(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9)


def _degrees(vector: Any) -> list[float]:
    return [math.degrees(rate) for rate in (vector.x, vector.y, vector.z)]


class RateTopics:
    """`imu` and `rate_target` in; `motors` and `motors_valid` out, once for each sample."""

    def __init__(self, node: Any, policy: LoadedPolicy, stale_s: float) -> None:
        self._node, self._loop = node, RateLoop(policy, stale_s)
        self._sampled_s = -math.inf
        self._reported = self._loop.fault
        self._motors = node.create_publisher(Float32MultiArray, "motors", 1)
        self._valid = node.create_publisher(Bool, "motors_valid", 1)
        node.create_subscription(TwistStamped, "rate_target", self._on_target, _NEWEST)
        node.create_subscription(Imu, "imu", self._on_imu, _NEWEST)
        node.create_timer(stale_s / 4, self._watch)

    def stop(self) -> None:
        self._loop.restart()
        self._publish()

    def _recent(self, message: Any) -> bool:
        if abs(_now_s(self._node) - _stamp_s(message)) <= self._loop.stale_s:
            return True
        self._node.get_logger().warning(
            "ignoring a message whose header.stamp is not recent", throttle_duration_sec=5
        )
        return False

    def _on_target(self, message: Any) -> None:
        if self._recent(message):
            twist = message.twist
            self._loop.aim(_degrees(twist.angular), twist.linear.z, _stamp_s(message))

    def _on_imu(self, message: Any) -> None:
        interval_s = _stamp_s(message) - self._sampled_s
        # A long way back is a simulator that has started again; a short way is a repeat.
        if not self._recent(message) or -self._loop.stale_s <= interval_s <= 0:
            return
        if interval_s < 0:
            self._loop.restart()
        self._sampled_s = _stamp_s(message)
        self._loop.step(
            {"gyro_dps": _degrees(message.angular_velocity)}, self._sampled_s, self._sampled_s
        )
        self._publish()

    def _watch(self) -> None:
        self._loop.expire(_now_s(self._node))
        if self._loop.fault is Fault.STALE_SENSOR:
            self._publish()

    def _publish(self) -> None:
        fault = self._loop.fault
        self._motors.publish(Float32MultiArray(data=self._loop.command))
        self._valid.publish(Bool(data=not fault))
        if fault is not self._reported:
            self._reported = fault
            self._node.get_logger().info(fault.text)


class _Velocity:
    """A topic of velocity setpoints."""

    def __init__(self, node: Any, topic: str) -> None:
        self._node, self.publisher = node, node.create_publisher(TwistStamped, topic, 1)
        self._moving_in: str | None = None  # the frame of a setpoint that still stands

    def publish(self, frame: str, velocity_mps: list[float], yaw_dps: float) -> None:
        command = TwistStamped()
        command.header.stamp = self._node.get_clock().now().to_msg()
        command.header.frame_id = self._moving_in = frame
        command.twist.linear.x, command.twist.linear.y = velocity_mps
        command.twist.angular.z = math.radians(yaw_dps)
        self.publisher.publish(command)

    def halt(self) -> None:
        """Once. Silence is not enough: ArduCopter would fly on at its last setpoint for 3 s."""
        if self._moving_in is not None:
            self.publish(self._moving_in, [0.0, 0.0], 0.0)
            self._moving_in = None


class DeliveryTopics:
    """`observation` and `pose` in; velocities out, for as long as those are recent.

    MAVROS flies a twist in world axes, whatever its `frame_id`, so `cmd_vel` is turned by the
    pose's heading. `cmd_vel_body` is the policy's own action, and needs no pose.
    """

    def __init__(self, node: Any, policy: LoadedPolicy) -> None:
        self._node, self._loop = node, delivery_loop(policy)
        self._world = _Velocity(node, "cmd_vel")
        self._body = _Velocity(node, "cmd_vel_body")
        self._pose: Any = None
        node.create_subscription(PoseStamped, "pose", self._on_pose, _NEWEST)
        node.create_subscription(Float32MultiArray, "observation", self._on_observation, _NEWEST)
        node.create_timer(SETPOINT_EVERY_S, self._publish)

    def stop(self) -> None:
        self._loop.restart()
        self._publish()

    def _on_pose(self, message: Any) -> None:
        self._pose = message

    def _heading_rad(self) -> float | None:
        if self._pose is None or abs(_now_s(self._node) - _stamp_s(self._pose)) > _POSE_STALE_S:
            return None
        w, x, y, z = (getattr(self._pose.pose.orientation, part) for part in "wxyz")
        if not math.isclose(math.hypot(w, x, y, z), 1, abs_tol=0.01):
            return None
        return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))

    def _on_observation(self, message: Any) -> None:
        if len(message.data) == OBSERVATION_SIZE:
            now_s = _now_s(self._node)
            self._loop.step({"observation": message.data}, now_s, now_s)
        else:
            self._loop.stop(Fault.BAD_INPUT)
        if self._loop.fault:
            self._node.get_logger().warning(self._loop.fault.text)
        self._publish()

    def _publish(self) -> None:
        self._loop.expire(_now_s(self._node))
        if self._loop.fault:
            self._body.halt()
            self._world.halt()
            return
        *velocity_mps, yaw_dps = self._loop.command
        self._body.publish("base_link", velocity_mps, yaw_dps)
        if (heading_rad := self._heading_rad()) is not None:
            world_mps = turned(velocity_mps, heading_rad).tolist()
            self._world.publish(self._pose.header.frame_id, world_mps, yaw_dps)
            return
        self._world.halt()
        if self._world.publisher.get_subscription_count():
            self._node.get_logger().warning(
                "no cmd_vel without a recent `pose`; for body axes, use cmd_vel_body",
                throttle_duration_sec=5,
            )


def attach_policy(node: Any) -> RateTopics | DeliveryTopics:
    """Give `node` the topics of the policy that its parameters name."""
    path = node.declare_parameter("policy", "").value
    runtime = node.declare_parameter("runtime", "onnxruntime").value
    stale_ms = node.declare_parameter("stale_ms", round(1000 * STALE_S)).value
    loop_hz = node.declare_parameter("loop_hz", 0).value
    if not path:
        raise InputError("name a policy's folder or file: --ros-args -p policy:=PATH")
    policy = load_policy(Path(path).expanduser(), runtime, loop_hz or None)
    props_out = node.declare_parameter("props_out", policy.yaw_reversed).value
    if props_out != policy.yaw_reversed:
        policy = policy.for_propellers(props_out)
    node.get_logger().info(str(policy))
    if dialect(policy.file) is Dialect.ARRAYS:
        raise InputError(f"{policy.file.path}: the node has no topics for this policy's inputs")
    if dialect(policy.file) is Dialect.DELIVERY:
        return DeliveryTopics(node, policy)
    return RateTopics(node, policy, stale_ms / 1000)


def main() -> int:
    # With rclpy's own signal handlers, the context would be gone before the motors were zeroed.
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("quad_policy")
    try:
        topics = attach_policy(node)
        try:
            with suppress(KeyboardInterrupt, ExternalShutdownException):
                rclpy.spin(node)
        finally:
            topics.stop()
    except (InputError, RigError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
    return 0


if __name__ == "__main__":
    with ending_in_order():
        sys.exit(main())
