"""Reinforcement-learning algorithms, checkpoints and ONNX export. Each task sets them up."""
