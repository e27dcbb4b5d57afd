"""What runs in Harbor's own Python. It imports nothing of momha, and talks in lines of JSON."""


class RefusedError(Exception):
    """The task or the settings must change. Trying again is no use."""
