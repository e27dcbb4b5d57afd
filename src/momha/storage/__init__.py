"""The run folder and the questions that it answers. Nothing else reads or writes it."""
