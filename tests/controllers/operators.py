"""Uses of single operators, on which compiled graphs and the C export are both tested."""

import re

import numpy as np
import onnx.parser
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
WIDTH = 24


def weights(*shape, kept=1.0):
    return np.float32(RANDOM.normal(0, 0.3, shape) * (RANDOM.random(shape) < kept))


CONSTANTS = {
    "dense": weights(WIDTH, 37),
    "nearly": weights(WIDTH, 20, kept=0.97),
    "sparse": weights(WIDTH, 9, kept=0.2),
    "gaps": weights(WIDTH, 8) * np.float32(np.arange(WIDTH) % 3 > 0)[:, None],
    "nothing": weights(WIDTH, 5, kept=0),
    "narrow": weights(6, 6),
    "square": weights(WIDTH, WIDTH),
    "row": weights(WIDTH),
    "recurrent": weights(1, 18, 6),
    "low": np.float32(-0.5),
    "high": np.float32(0.7),
    "large": np.float32(40),
    "cube": np.int64([1, 4, 6]),
    "flat": np.int64([1, -1]),
    "picks": np.int64([5, -1, 0, 5, 7, 9, 11, 13]),
    "two": np.int64(2),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "far": np.int64([-99]),
    "back": np.int64([-2]),
}
# Each gives `y` from `x` [1, 24], or from the same numbers as `c` [1, 4, 6].
OWN = [
    *(f"y = {name}(x)" for name in ("Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Exp", "Elu")),
    *(f"y = {name}(row, x)" for name in ("Add", "Sub", "Mul", "Div", "Min")),
    *(f"y = MatMul(x, {name})" for name in ("dense", "nearly", "sparse", "gaps", "nothing")),
    *(f"a = Mul(x, large) y = {name}(a)" for name in ("Sigmoid", "Tanh")),
    "a = Abs(x) b = Sqrt(a) y = Reciprocal(b)",
    "y = LeakyRelu <alpha = 0.2> (x)",
    "y = Max(x, row, low)",
    "y = Clip(x, low, high)",
    "y = Clip(x, high, low)",
    "y = Clip(x, , high)",
    "a = ReduceMean <keepdims = 0> (x) y = Clip(x, a)",
    "y = Gemm <alpha = 0.5, beta = 2.0, transB = 1> (x, square, row)",
    "a = Transpose(x) y = Gemm <transA = 1> (a, square, low)",
    "y = MatMul(c, narrow)",
    "a = Transpose <perm = [0, 2, 1]> (c) y = MatMul(c, a)",
    "y = MatMul(narrow, t)",
    "y = ReduceMax <axes = [1]> (c)",
    "y = ReduceMin <axes = [-1], keepdims = 0> (c)",
    "y = ReduceSum(c, one)",
    "y = ReduceSum <keepdims = 0> (x, back)",
    "y = Softmax <axis = 1> (c)",
    "y = LayerNormalization(x, row, row)",
    "y = LayerNormalization <axis = 1> (c, c)",
    "y = Gather <axis = 1> (x, picks)",
    "y = Slice(x, last, far, one, back)",
    "a, b = Split <axis = 1> (x) d = Concat <axis = 1> (b, a) y = MatMul(d, gaps)",
    "a = Shape(c) b = Reshape(row, a) y = Add(b, c)",
]
DELEGATED = [
    "a = Erf(x) b = MatMul(a, sparse) y = Erf(b)",
    "a = Greater(x, low) y = Where(a, x, row)",
    "a = ArgMax <axis = 1, keepdims = 0> (x) y = Gather <axis = 1> (x, a)",
    "y = Gemm(x, square, x)",
    "a = ReduceMean <keepdims = 0> (x) b = Sin(a) y = Mul(b, x)",
    "a = Transpose <perm = [1, 0, 2]> (c) y = GRU <hidden_size = 6> (a, recurrent, recurrent)",
]
SEQUENCE = "a = SplitToSequence <axis = 1> (x) y = SequenceAt(a, two)"


def model_of(cases):
    """One graph whose `next_state` joins all the cases' results, since compiling takes time."""
    lines = ["c = Reshape(x, cube)", "t = Transpose <perm = [0, 2, 1]> (c)", "out = Identity(x)"]
    for number, case in enumerate(cases):
        named = re.sub(r"\b[abdy]\b", rf"\g<0>{number}", case)
        lines.append(f"{named} part{number} = Reshape(y{number}, flat)")
    parts = ", ".join(f"part{number}" for number in range(len(cases)))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
        cases (float[1, {WIDTH}] x, float[1, S] state)
            => (float[1, {WIDTH}] out, float[1, N] next_state)
        {{ {" ".join(lines)} next_state = Concat <axis = 1> ({parts}) }}
    """)
    stored = (numpy_helper.from_array(np.asarray(v), name) for name, v in CONSTANTS.items())
    model.graph.initializer.extend(stored)
    return model
