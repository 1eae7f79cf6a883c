"""A Gymnasium environment as a task, such as the MuJoCo benchmarks."""
