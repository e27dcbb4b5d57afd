"""Every error that momha raises on purpose. The class says who owns the failure."""


class MomhaError(Exception):
    """The root. `status` is the command line's exit status."""

    status = 2


class InputError(MomhaError):
    """The user's files, options or environment must change before anything can run."""


class RejectedError(InputError):
    """A harness did not pass a gate."""

    def __init__(self, gate: str, reason: str) -> None:
        super().__init__(f"The harness was rejected by the {gate} gate: {reason}")
        self.gate = gate
        self.reason = reason


class BudgetError(MomhaError):
    """The next model call could pass the budget."""


class StoppedError(MomhaError):
    """A provider or the machine failed. That is never a score, and a run can be resumed."""

    status = 3


class HarnessError(MomhaError):
    """The harness's own fault. In an evaluation it costs the example that it happened on."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
