"""Controllers, each a batched `reset` and `step`."""
