"""The guard, the confined worker, and the host's side of their conversation."""
