"""The run folder. Nothing else reads or writes it."""
