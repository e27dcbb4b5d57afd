"""Moves that change what the model is asked. Each counts the rows that it addresses.

The factor on each count is a prior: the share of those rows that such a change tends to fix.
"""

from collections.abc import Iterator
from statistics import median

from momha.evaluation.records import Trace
from momha.proposers.playbook.evidence import Evidence, shown_labels
from momha.tasks.kinds.classify.recipe import ALWAYS, Recipe
from momha.tasks.kinds.recipes import Move

_FIRST_COUNT = 3
_MOST_EXAMPLES = 12
_FEW_LABELS = 12
_LONG_REPLY = 8192
_DOUBT_STEPS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.99, 0.999)


def moves(seen: Evidence) -> Iterator[Move[Recipe]]:
    if not seen.recipe.own_harness:
        yield from _reply_form(seen)
        yield from _pruning(seen)
        yield from _wariness(seen)
    if seen.train.size and seen.recipe.examples == "none":
        yield from _first_examples(seen)
    elif seen.train.size:
        yield from _better_examples(seen)
        yield from _second_looks(seen)


def _of_errors(rows: list[Trace], seen: Evidence) -> str:
    return f"{len(rows)} of {len(seen.errors)} errors"


def _wariness(seen: Evidence) -> Iterator[Move[Recipe]]:
    if not seen.recipe.wary and (steered := sum(probe.fault == "steered" for probe in seen.probes)):
        why = f"{steered} answers followed an order in the input. Say that the input is data."
        fixes = 0.3 * steered * len(seen.traces) / len(seen.probes)  # In rows of the task's, as other moves count.
        yield Move("input-is-data", seen.recipe.but(wary=True), why, fixes, 25)


def _reply_form(seen: Evidence) -> Iterator[Move[Recipe]]:
    recipe, invalid = seen.recipe, seen.not_a_label
    if seen.truncated and recipe.reply_tokens is None:
        written = max(call.reply.output_tokens for trace in seen.truncated for call in trace.calls)
        cap = min(4 * max(written, 64), _LONG_REPLY)
        why = f"{len(seen.truncated)} wrong replies were cut off. Allow replies of {cap} tokens."
        yield Move("longer-replies", recipe.but(reply_tokens=cap), why, 0.4 * len(seen.truncated), written)
    if invalid and recipe.allowed == "anything":
        why = f"{len(invalid)} answers are not a valid label. Constrain the reply to the labels."
        yield Move("constrained-choice", recipe.but(allowed="labels"), why, 0.6 * len(invalid))
    told = recipe.list_labels or all(label in (recipe.prompt or "") for label in seen.train.info.labels)
    if not told and recipe.examples == "none":
        why = f"The model makes {len(seen.errors)} errors without ever seeing the labels. List them."
        yield Move(
            "label-list", recipe.but(list_labels=True), why, 0.4 * len(seen.errors), seen.train.label_list_tokens
        )


def _first_examples(seen: Evidence) -> Iterator[Move[Recipe]]:
    train, labels = seen.train, len(seen.train.info.labels)
    recipe = Recipe() if seen.recipe.own_harness else seen.recipe
    helped = [trace for trace in seen.errors if trace.target in seen.around(trace).nearest[:_FIRST_COUNT]]
    near = f"In {_of_errors(helped, seen)}, one of the {_FIRST_COUNT} nearest train rows has the right label."
    nearest = recipe.but(examples="nearest", count=_FIRST_COUNT)
    tokens = _FIRST_COUNT * train.example_tokens
    yield Move("nearest-examples", nearest, f"{near} Show them.", 0.7 * len(helped), tokens)
    outside = [trace for trace in seen.traces if trace.target not in seen.around(trace).nearest[:_FIRST_COUNT]]
    if recipe.list_labels and 2 * len(outside) < len(seen.traces):  # With only these labels, such rows are lost.
        lost = sum(bool(trace.score) for trace in outside)
        why = f"{near} {lost} right answers are outside those. Show them in place of the label list."
        shortlist = nearest.but(list_labels=False, allowed="shown")
        yield Move("shortlist", shortlist, why, 0.7 * len(helped) - 0.5 * lost, tokens - train.label_list_tokens)
    if labels <= _FEW_LABELS:
        why = f"{len(seen.errors)} errors come without any example of the labels. Show a typical one of each."
        yield Move(
            "typical-examples",
            recipe.but(examples="typical"),
            why,
            0.3 * len(seen.errors),
            labels * train.example_tokens,
        )


def _strayed(seen: Evidence) -> list[Trace]:
    return [t for t in seen.errors if t.target in shown_labels(t) and t.prediction not in shown_labels(t)]


def _better_examples(seen: Evidence) -> Iterator[Move[Recipe]]:
    recipe, each = seen.recipe, seen.train.example_tokens
    now = max(len(shown_labels(trace)) for trace in seen.traces)
    absent = [trace for trace in seen.errors if trace.target not in shown_labels(trace)]
    present = [trace for trace in seen.errors if trace.target in shown_labels(trace)]
    if recipe.examples == "typical":
        return
    if recipe.allowed != "shown":
        strayed = _strayed(seen)
        unaided = sum(bool(t.score) and t.target not in shown_labels(t) for t in seen.traces)
        why = f"{_of_errors(strayed, seen)} pass over the right example for a label not shown. Allow only those shown."
        yield Move("shown-labels-only", recipe.but(allowed="shown"), why, 0.8 * len(strayed) - unaided)
    wider = min(now + 2, _MOST_EXAMPLES)
    covered = [trace for trace in absent if trace.target in seen.around(trace).covering[:wider]]
    why = (
        f"In {_of_errors(covered, seen)} the right label was not shown, but is among the {wider} closest. Cover those."
    )
    yield Move("covering-examples", recipe.but(examples="covering", count=wider), why, 0.25 * len(covered), 2 * each)
    reached = [trace for trace in absent if trace.target in seen.around(trace).nearest[:wider]]
    why = f"In {_of_errors(reached, seen)} the right label turns up within the {wider} nearest rows. Show that many."
    yield Move("more-examples", recipe.but(examples="nearest", count=wider), why, 0.4 * len(reached), 2 * each)
    if not (pairs := seen.confused_pairs()) or not present:
        return
    (first, second), times = pairs[0]
    confusion = f"{_of_errors(present, seen)} had the right label in view ({first!r} and {second!r} mixed up: {times})."
    contrastive = recipe.but(examples="contrastive", count=2)
    yield Move(
        "contrastive-examples",
        contrastive,
        f"{confusion} Show look-alike pairs.",
        0.25 * len(present),
        (4 - now) * each,
    )
    if absent:
        count = min(len(seen.train.info.labels), _MOST_EXAMPLES // 2)
        primed = recipe.but(examples="primed", count=count, list_labels=True, allowed="labels")
        why = f"{confusion} {len(absent)} did not. List the labels, cover the likely ones and add look-alike pairs."
        yield Move("label-primed-query", primed, why, 0.15 * len(seen.errors), (count + 2 - now) * each)


def _second_looks(seen: Evidence) -> Iterator[Move[Recipe]]:
    if seen.recipe.second_look != "none" or not seen.errors:
        return
    below, doubted, where = ALWAYS, seen.traces, f"{len(seen.errors)} errors remain after one call."
    of_errors = [value for trace in seen.errors if (value := trace.confidence) is not None]
    if threshold := next((step for step in _DOUBT_STEPS if of_errors and step > median(of_errors)), None):
        below, doubted = threshold, [trace for trace in seen.traces if (trace.confidence or 0) < threshold]
        wrong = sum(not trace.score for trace in doubted)
        where = f"The {len(doubted)} answers with confidence under {below} hold {wrong} of {len(seen.errors)} errors."
    fixable = sum(not trace.score and trace.target in seen.around(trace).nearest[:5] for trace in doubted)
    one_call = seen.scores.tokens * len(doubted) / len(seen.traces)
    verify, vote = (seen.recipe.but(second_look=look, second_look_below=below) for look in ("verify", "vote"))
    yield Move("draft-verification", verify, f"{where} Verify those drafts.", 0.35 * fixable, one_call)
    yield Move("voting", vote, f"{where} Put those to a vote.", 0.25 * fixable, 2 * one_call)


def _pruning(seen: Evidence) -> Iterator[Move[Recipe]]:
    recipe, train = seen.recipe, seen.train
    right = [trace for trace in seen.traces if trace.score]
    if recipe.second_look != "none":
        drafts = [(note["draft"], trace) for trace in seen.traces for note in trace.notes if "draft" in note]
        fixed = sum(draft != trace.target and bool(trace.score) for draft, trace in drafts)
        spoiled = sum(draft == trace.target and not trace.score for draft, trace in drafts)
        why = f"The second look fixed {fixed} answers and spoiled {spoiled}. Drop it."
        saved = sum(call.reply.tokens for trace in seen.traces for call in trace.calls[1:]) / len(seen.traces)
        yield Move("one-call", recipe.but(second_look="none", second_look_below=ALWAYS), why, spoiled - fixed, -saved)
    if recipe.count > 1 and recipe.examples != "primed":
        keep = recipe.count // 2 if seen.overflowed else recipe.count - 1
        needed = sum(t.target in shown_labels(t)[keep:] and t.target not in shown_labels(t)[:keep] for t in right)
        why = f"Examples past the first {keep} supplied {needed} right answers."
        why += f" {len(seen.overflowed)} prompts were too long." * bool(seen.overflowed)
        saved = (recipe.count - keep) * train.example_tokens
        yield Move(
            "fewer-examples", recipe.but(count=keep), f"{why} Prune them.", len(seen.overflowed) - 0.5 * needed, -saved
        )
    if recipe.list_labels and recipe.examples != "none":
        unaided = sum(trace.target not in shown_labels(trace) for trace in right)
        why = f"{len(right) - unaided} of {len(right)} right answers were labels of the examples shown. Prune the list."
        pruned = recipe.but(list_labels=False, allowed="shown")
        fixes = len(seen.overflowed) + 0.8 * len(_strayed(seen)) - 0.5 * unaided
        yield Move("no-label-list", pruned, why, fixes, -train.label_list_tokens)
