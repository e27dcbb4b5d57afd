"""Reading examples, splitting them, and what each kind of task counts as right."""
