"""`harness export`: a policy as ONNX, a TensorRT engine or C, checked by flying it."""

from harness.core.errors import require_extra

require_extra("export", "onnx")
