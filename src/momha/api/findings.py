"""What `doctor` finds."""

from typing import Literal

from pydantic import BaseModel

from momha.base.text import counted
from momha.models.budget import Spend

REQUEST = "request"  # Its detail keeps its lines.


class Finding(BaseModel):
    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    fix: str | None = None


def passed(name: str, detail: str) -> Finding:
    return Finding(name=name, status="ok", detail=detail)


def failed(name: str, cause: object, fix: str) -> Finding:
    return Finding(name=name, status="failed", detail=str(cause), fix=fix)


def skipped(name: str, detail: str) -> Finding:
    return Finding(name=name, status="skipped", detail=detail)


class Diagnosis(BaseModel):
    ok: bool
    checks: list[Finding]
    spent: Spend

    def in_words(self) -> str:
        lines = []
        for check in self.checks:
            status = "FAILED" if check.status == "failed" else check.status
            detail = (
                check.detail.replace("\n", f"\n{'':8}") if check.name == REQUEST else " ".join(check.detail.split())
            )
            lines.append(f"{status:8}{check.name}: {detail}")
            lines += [f"{'':8}Fix: {check.fix}"] * bool(check.fix)
        faults = sum(check.status == "failed" for check in self.checks)
        verdict = f"{counted(faults, 'check')} failed." if faults else "Nothing failed."
        return "\n".join([*lines, f"Each hosted model gets one tiny call. Spent: {self.spent.in_words()}.", verdict])
