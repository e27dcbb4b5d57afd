"""The search loop, its budget, and the finish on the sealed split."""
