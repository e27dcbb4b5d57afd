"""Proposers read the history and write new harnesses. `protocol` says what one is, and `chain` finds them by name."""
