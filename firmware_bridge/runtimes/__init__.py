"""What executes a policy's graph: ONNX Runtime or TensorRT."""
