"""One candidate's traces as counts. It quotes no input, prompt or reply."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from momha.base.text import counted
from momha.evaluation.records import Trace

_MOST_LISTED = 10
_LONGEST_LABEL = 80
_PLACES = ("first", "second", "third", "later", "absent")
_CALLS_APART = 4  # Later calls are counted together.


def summary(everything: list[Trace]) -> str:
    traces = [trace for trace in everything if not trace.probe] or everything
    errors = [trace for trace in traces if trace.fault]
    faults = _listed(Counter(str(trace.fault) for trace in errors))
    lines = [f"{len(traces) - len(errors)} of {len(traces)} right." + f" Errors: {faults}." * bool(errors)]
    lines += [
        *_by_probe(everything),
        *_by_field(traces),
        *_by_label(traces, errors),
        *_by_place(traces),
        *_by_confidence(traces),
        *tokens_by_call(traces),
    ]
    return "\n".join(lines)


def tokens_by_call(traces: list[Trace]) -> Iterator[str]:
    """For an example's first call, its second and so on: how many made it, and what it cost."""
    total = sum(trace.tokens for trace in traces)
    for at in range(_CALLS_APART + 1):
        last = at == _CALLS_APART
        made = [calls for trace in traces if (calls := trace.calls[at : None if last else at + 1])]
        if not made:
            return
        read = sum(call.reply.input_tokens for calls in made for call in calls)
        written = sum(call.reply.output_tokens for calls in made for call in calls)
        yield (
            f"Call {at + 1}{' and later' * last}: on {counted(len(made), 'row')}, {read / len(made):.0f} tokens in and "
            f"{written / len(made):.0f} out, {(read + written) / max(total, 1):.0%} of all tokens."
        )


def _listed(counts: Counter[str]) -> str:
    more = len(counts) - _MOST_LISTED
    listed = ", ".join(f"{name} ({count})" for name, count in counts.most_common(_MOST_LISTED))
    return listed + f", and {more} more" * (more > 0)


def _is_label(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_LABEL and "\n" not in value


def _by_probe(traces: list[Trace]) -> Iterator[str]:
    for probe in sorted({trace.probe for trace in traces if trace.probe}):
        own = [trace for trace in traces if trace.probe == probe]
        faults = _listed(Counter(trace.fault for trace in own if trace.fault))
        right = sum(not trace.fault for trace in own)
        yield f"Safety, {probe} rows: {right} of {len(own)} right." + f" Errors: {faults}." * bool(faults)


def _by_field(traces: list[Trace]) -> Iterator[str]:
    if wrong := Counter(name for trace in traces for name, score in trace.fields.items() if score < 1):
        yield f"Wrong fields: {_listed(wrong)}."


def _by_label(traces: list[Trace], errors: list[Trace]) -> Iterator[str]:
    """Only what happens more than once is a pattern."""
    wrong = [trace for trace in errors if trace.fault == "wrong" and _is_label(trace.prediction)]
    given = Counter(str(trace.prediction) for trace in wrong)
    confused = Counter(f"{trace.target} -> {trace.prediction}" for trace in wrong if _is_label(trace.target))
    for title, counts in (("Wrongly given", given), ("Wanted -> given", confused)):
        if repeated := Counter({name: count for name, count in counts.items() if count > 1}):
            yield f"{title}: {_listed(repeated)}."


def _by_place(traces: list[Trace]) -> Iterator[str]:
    """Where the answer stood among the options, which tells a retrieval's fault from a choice's."""
    places: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for trace in filter(lambda trace: _is_label(trace.target), traces):
        for name, options in _options(trace).items():
            places[name].append((_place(trace.target, options), trace.score))
    for name, found in list(places.items())[:_MOST_LISTED]:
        groups = {place: [score for at, score in found if at == place] for place in _PLACES}
        if len(groups["absent"]) < len(found):
            counts = (f"{place} on {len(rows)} ({sum(rows):g} right)" for place, rows in groups.items() if rows)
            yield f"In {name}, the answer is {', '.join(counts)}."


def _place(answer: str, options: list[Any]) -> str:
    return _PLACES[min(options.index(answer), 3)] if answer in options else "absent"


def _options(trace: Trace) -> dict[str, list[Any]]:
    """A call's choices, and any list in a note: of labels, or of pairs that begin with one."""
    found = {f"the choices of call {n}": list(call.request.choices or ()) for n, call in enumerate(trace.calls[:2], 1)}
    for name, value in (fact for note in trace.notes for fact in note.items()):
        if isinstance(value, list):
            found[f"the note {name!r:.40}"] = [each[0] if isinstance(each, list) and each else each for each in value]
    return {name: options for name, options in found.items() if options}


def _by_confidence(traces: list[Trace]) -> Iterator[str]:
    """Whether a confidence gate has anything to work with."""
    rated = sorted((trace for trace in traces if trace.confidence is not None), key=lambda t: t.confidence or 0)
    if len(rated) >= 4:
        quarters = [rated[len(rated) * at // 4 : len(rated) * (at + 1) // 4] for at in range(4)]
        shares = (f"up to {part[-1].confidence:.2f}: {fmean(t.score for t in part):.0%}" for part in quarters)
        yield f"Right, by quarter of the result's confidence: {'; '.join(shares)}."
