"""What people see of a run: its progress and its summary in the terminal, and its page."""
