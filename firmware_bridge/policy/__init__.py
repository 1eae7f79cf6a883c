"""Open and check a policy's ONNX file."""
