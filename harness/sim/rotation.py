"""Unit quaternions in lanes: `q` is [4, LANES], as w, x, y, z from body to world."""

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import F, scalar


@scalar
def rotated(
    q: Array, i: int, sign: float, vx: float, vy: float, vz: float
) -> tuple[float, float, float]:
    """A vector turned from body to world axes, or back if `sign` is −1."""
    w, x, y, z = sign * q[0, i], q[1, i], q[2, i], q[3, i]
    tx, ty, tz = F(2) * (y * vz - z * vy), F(2) * (z * vx - x * vz), F(2) * (x * vy - y * vx)
    return (
        vx + w * tx + y * tz - z * ty,
        vy + w * ty + z * tx - x * tz,
        vz + w * tz + x * ty - y * tx,
    )


@scalar
def turned(q: Array, i: int, rx: float, ry: float, rz: float) -> tuple[float, float, float, float]:
    """The attitude after a small turn, in radians about the body's axes."""
    rx, ry, rz = F(0.5) * rx, F(0.5) * ry, F(0.5) * rz
    w, x, y, z = q[0, i], q[1, i], q[2, i], q[3, i]
    w, x, y, z = (
        w - x * rx - y * ry - z * rz,
        x + w * rx + y * rz - z * ry,
        y + w * ry + z * rx - x * rz,
        z + w * rz + x * ry - y * rx,
    )
    scale = F(1) / np.sqrt(w * w + x * x + y * y + z * z)
    return w * scale, x * scale, y * scale, z * scale
