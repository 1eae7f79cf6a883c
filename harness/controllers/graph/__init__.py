"""A policy's ONNX graph as compiled code.

`reader` breaks a graph into `operations`, from which the C export is printed too. `assembly` turns
those into LLVM IR, out of `kernels` and `maths`, and `machine` into code for this processor.
`compiled` caches that code, checks it against ONNX Runtime, and flies it as a `controller`.
"""
