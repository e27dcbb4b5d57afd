"""Every error that momha raises on purpose. The class says who owns the failure."""

import json
import shlex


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


class ColumnsError(InputError):
    """It is not plain which columns are the inputs and the answer. `inputs` and `target` are the likeliest."""

    def __init__(self, reason: str, inputs: list[str], target: list[str], kind: str | None = None) -> None:
        self.reason, self.inputs, self.target, self.kind = reason, inputs, target, kind
        super().__init__(f"{reason}\nName the columns. The likeliest: {shlex.join(self.options)}\n{self.in_python}")

    @property
    def options(self) -> list[str]:
        """The words to add to the command line. What the user has given is left out."""
        flags = [*(("--input", name) for name in self.inputs), *(("--target", name) for name in self.target)]
        if self.kind:
            flags.append(("--kind", self.kind))
        return [word for pair in flags for word in pair]

    @property
    def in_python(self) -> str:
        """The same as settings."""
        named = {
            "inputs": self.inputs,
            "target": self.target[0] if len(self.target) == 1 else self.target,
            "kind": self.kind,
        }
        settings = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in named.items() if value)
        return f"In momha.toml or Python: {', '.join(settings)}"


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
