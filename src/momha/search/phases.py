"""Where a search stands: stalled, or at the turn of two phases from accuracy to tokens."""

from momha.proposers import NONE
from momha.search.context import Search


def phase_span(search: Search) -> tuple[int, int]:
    """The candidates that the present phase has, as the counts at which it begins and ends."""
    rules, total = search.run.history.rules, search.run.record.settings.candidates
    if rules.method.tolerance is None:
        return 0, total
    return (0, _half(search)) if rules.least_accuracy is None else (_half(search), total)


def has_stalled(search: Search) -> bool:
    """A rejected file says nothing about what is left to gain. Nor does one proposer's failure, about the next's."""
    history, record = search.run.history, search.run.record
    patience, frontier = history.rules.method.patience, {*history.frontier(), history.best()}
    tried = [each for each in history.candidates[record.patient_from :] if each.status in ("scored", "beaten")]
    latest = tried[-patience:]
    heard = {each.proposer for each in history.candidates}
    waiting = [name for name in record.settings.proposer if name.partition(":")[0] not in (*heard, NONE, "playbook")]
    is_early = history.rules.method.tolerance is not None or waiting
    return bool(patience) and not is_early and len(latest) == patience and all(c.id not in frontier for c in latest)


def half_done(search: Search) -> bool:
    return search.run.history.proposed() >= _half(search)


def turn_to_tokens(search: Search) -> bool:
    """True if it turned just now."""
    history = search.run.history
    tolerance = history.rules.method.tolerance
    if tolerance is None or history.rules.least_accuracy is not None:
        return False
    least = max(history.scores()[history.best()].accuracy - tolerance, 0)
    search.run.update(least_accuracy=least)
    search.observer.say(f"Second phase: the fewest tokens with {history.info.metric} of at least {least:.1%}.")
    return True


def turn_back_if_early(search: Search) -> None:
    """A search that was ended early, and now has more room, has not finished its first phase."""
    if search.run.history.rules.least_accuracy is not None and not half_done(search):
        search.run.update(least_accuracy=None)


def _half(search: Search) -> int:
    return (search.run.record.settings.candidates + 1) // 2
