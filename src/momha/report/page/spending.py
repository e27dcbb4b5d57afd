"""The ledger, by what each part of it bought."""

from momha.history.candidates import History
from momha.models.budget import Ledger, Spend

_ROLES = {
    "target": "Your model, answering for candidates",
    "proposer": "The proposer, writing candidates",
    "judge": "The judge, grading replies",
    "embedding": "Embeddings",
    "check": "Checking that the model is steady",
}
_STAGES = {"search": "Scoring candidates", "settle": "Settling a near-tie", "test": "The final test"}


def by_role(ledger: Ledger) -> dict[str, Spend]:
    return {_ROLES.get(role, role): spend for role, spend in ledger.by_role.items()}


def by_stage(ledger: Ledger) -> dict[str, Spend]:
    totals: dict[str, Spend] = {}
    for purpose, spend in ledger.by_purpose.items():
        other = "Proposing" if purpose.startswith("round ") else "Checks" if purpose == "check" else "Other"
        total = totals.setdefault(_STAGES.get(purpose.partition(" ")[2], other), Spend())
        total.calls, total.tokens = total.calls + spend.calls, total.tokens + spend.tokens
        total.usd = None if total.usd is None or spend.usd is None else total.usd + spend.usd
    return totals


def spend_so_far(history: History, ledger: Ledger) -> tuple[bool, dict[str, float]]:
    """Whether it is in dollars, and the spend up to each candidate's last paid call. A free one adds nothing."""
    in_dollars, total, after = bool(ledger.spent.usd), 0.0, {}
    for purpose, spend in ledger.by_purpose.items():
        after[purpose] = total = total + (spend.priced_usd if in_dollars else spend.tokens)
    reached, spent = 0.0, {}
    for candidate in history.in_running_order():
        spent[candidate.id] = reached = max(reached, after.get(f"{candidate.id} search", 0))
    return in_dollars, spent
