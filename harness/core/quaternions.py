"""Quaternion algebra as constant matrices, for graphs that can only multiply and add.

A quaternion is w, x, y, z. Each matrix takes a flattened outer product.
"""

import numpy as np

from harness.core.arrays import Floats


def rotation_terms() -> Floats:
    """[16, 9]: from a unit quaternion times itself to its rotation matrix, by rows."""
    eye, terms = np.eye(3), np.zeros((4, 4, 3, 3))
    terms[0, 0] = eye
    for a in range(3):
        terms[0, 1 + a] = 2 * np.cross(eye, eye[a])
        for b in range(3):
            terms[1 + a, 1 + b] = 2 * np.outer(eye[a], eye[b]) - (a == b) * eye
    return terms.reshape(16, 9)


_ROTATION_TERMS = rotation_terms()


def body_to_world(attitude: Floats) -> Floats:
    """The rotation matrix of one unit quaternion."""
    return np.asarray(np.outer(attitude, attitude).ravel() @ _ROTATION_TERMS).reshape(3, 3)


def turn_terms() -> Floats:
    """[12, 4]: from a quaternion times a small turn, in radians about body axes, to its change."""
    eye, terms = np.eye(3), np.zeros((4, 3, 4))
    terms[0, :, 1:], terms[1:, :, 0], terms[1:, :, 1:] = eye, -eye, np.cross(eye[:, None], eye)
    return terms.reshape(12, 4) / 2
