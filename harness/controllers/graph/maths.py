"""ONNX's elementwise functions as LLVM IR, on vectors with an aircraft in each lane.

Every one passes a NaN on, and treats infinity as ONNX Runtime does.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from harness.controllers.graph.machine import VECTOR_LANES

FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, VECTOR_LANES), ir.VectorType(INT, VECTOR_LANES)


@dataclass(frozen=True)
class Vector:
    """Arithmetic on it appends instructions to `builder`. A comparison gives a mask."""

    builder: ir.IRBuilder
    value: ir.Value

    def like(self, other: Vector | float) -> Vector:
        if isinstance(other, Vector):
            return other
        return Vector(self.builder, FLOATS(float(np.float32(other))))

    def _with(self, instruction: Callable[..., ir.Value], *others: Vector | float) -> Vector:
        return self._new(instruction(self.value, *(self.like(each).value for each in others)))

    def _new(self, value: ir.Value) -> Vector:
        return Vector(self.builder, value)

    def __add__(self, other: Vector | float) -> Vector:
        return self._with(self.builder.fadd, other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._with(self.builder.fsub, other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._with(self.builder.fmul, other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._with(self.builder.fdiv, other)

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self._with(self.builder.fneg)

    def __lt__(self, other: Vector | float) -> Vector:
        return self._new(self.builder.fcmp_ordered("<", self.value, self.like(other).value))

    def __gt__(self, other: Vector | float) -> Vector:
        return self.like(other) < self

    def is_nan(self) -> Vector:
        return self._new(self.builder.fcmp_unordered("uno", self.value, self.value))

    def choose(self, if_true: Vector | float, if_false: Vector | float) -> Vector:
        """Of a mask."""
        return self._with(self.builder.select, if_true, if_false)

    def any(self) -> ir.Value:
        """Of a mask."""
        bits = self.builder.bitcast(self.value, ir.IntType(VECTOR_LANES))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def call(self, intrinsic: str, *others: Vector | float) -> Vector:
        kind = ir.FunctionType(FLOATS, [FLOATS] * (1 + len(others)))
        name = f"llvm.{intrinsic}.v{VECTOR_LANES}f32"
        function = self.builder.module.declare_intrinsic(name, fnty=kind)
        return self._with(lambda *values: self.builder.call(function, values), *others)

    def times_plus(self, factor: Vector | float, term: Vector | float) -> Vector:
        """One instruction, on a processor that has it."""
        return self.call("fmuladd", factor, term)


def _clip(x: Vector, low: Vector | float, high: Vector | float) -> Vector:
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _series(x: Vector) -> Vector:
    """exp(x) - 1, as exact as a float while |x| < 0.35."""
    total = x.like(1 / math.factorial(7))
    for power in range(6, 1, -1):
        total = total.times_plus(x, 1 / math.factorial(power))
    return (x * x).times_plus(total, x)


def _exp(x: Vector) -> Vector:
    """2^n exp(x - n ln 2). The logarithm is in two parts, of which the first is exact."""
    builder, x = x.builder, _clip(x, -104, 89)  # beyond which the result is 0 or infinity
    whole = 1.5 * 2**23  # adding this rounds to a whole number, which is then in the lowest bits
    shifted = x.times_plus(1 / math.log(2), whole)
    n = shifted - whole
    result = _series(n.times_plus(2.12194440e-4, n.times_plus(-0.693359375, x))) + 1
    bits = (builder.bitcast(each.value, INTS) for each in (shifted, x.like(whole)))
    exponent = builder.sub(*bits)
    half = builder.ashr(exponent, INTS(1))  # in two factors, as 2^n alone may be out of range
    for part in (half, builder.sub(exponent, half)):
        power = builder.shl(builder.add(part, INTS(127)), INTS(23))
        result *= Vector(builder, builder.bitcast(power, FLOATS))
    return result


def _tanh(x: Vector) -> Vector:
    twice = _clip(x, -10, 10) * 2
    grown = (twice.call("fabs") < 0.34).choose(_series(twice), _exp(twice) - 1)
    return grown / (grown + 2)


# LLVM takes these from the C library, which a flight controller's export does without.
LIBRARY_FUNCTIONS = ("Cos", "Log", "Sin")
FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "Abs": lambda x: x.call("fabs"),
    "Add": operator.add,
    "Clip": _clip,
    "Div": operator.truediv,
    "Elu": lambda x, alpha: (x < 0).choose(alpha * (_exp(x) - 1), x),
    "Exp": _exp,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, alpha: (x < 0).choose(alpha * x, x),
    "Max": lambda a, b: b.is_nan().choose(b, (a < b).choose(b, a)),
    "Min": lambda a, b: b.is_nan().choose(b, (a > b).choose(b, a)),
    "Mul": operator.mul,
    "MultiplyAdd": Vector.times_plus,
    "Neg": operator.neg,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: (x < 0).choose(0, x),
    "Sigmoid": lambda x: 1 / (_exp(-x) + 1),
    "Sqrt": lambda x: x.call("sqrt"),
    "Sub": operator.sub,
    "Tanh": _tanh,
    **{name: operator.methodcaller("call", name.lower()) for name in LIBRARY_FUNCTIONS},
}
