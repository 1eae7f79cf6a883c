"""`harness export`: a policy as ONNX, a TensorRT engine or C, checked by flying it."""
