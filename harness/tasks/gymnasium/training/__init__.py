"""Training for Gymnasium environments: the adapter, the trainers and their recipes."""
