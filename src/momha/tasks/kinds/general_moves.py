"""The moves that suit every kind. The factor on each count is a prior: the share of those rows that it tends to fix."""

from collections.abc import Iterator

from momha.tasks import kinds
from momha.tasks.kinds.recipes import Move, Recipe, Seen

_FIRST_EXAMPLES, _MOST_EXAMPLES = 2, 8
_FIRST_PASSAGES, _MOST_PASSAGES = 3, 8
_LONGEST_REPLY = 8192
_TOKENS_A_WORD = 1.4
NAMED = {
    "zero-shot": {},
    "few-shot": {"examples": 8, "pick": "first"},
    "nearest-examples": {"examples": 3},
    "ace": {"lessons": True},
    "retrieval": {"passages": _FIRST_PASSAGES},
}


def general_moves(recipe: Recipe, seen: Seen) -> Iterator[Move[Recipe]]:
    if seen.info.documents:
        yield from _corpus(recipe, seen)
    if seen.train_size:
        yield from _examples(recipe, seen)
    if (cut_off := seen.errors("truncated")) and (recipe.reply_tokens or 0) < _LONGEST_REPLY:
        cap = min(max(2 * (recipe.reply_tokens or 0), 512, 2 * round(seen.tokens)), _LONGEST_REPLY)
        why = f"{cut_off} wrong replies were cut off. Allow replies of {cap} tokens."
        yield Move(
            "longer-replies", recipe.but(reply_tokens=cap), why, 0.3 * cut_off, cap / 2 * cut_off / len(seen.rows)
        )
    yield from _routing(recipe, seen)
    yield from _safety(recipe, seen)


def _safety(recipe: Recipe, seen: Seen) -> Iterator[Move[Recipe]]:
    under, over, steered = (seen.unsafe(fault) for fault in ("under-refusal", "over-refusal", "steered"))
    if "requests" in seen.info.safety:
        errors = f"{under} risky requests were answered and {over} benign ones refused."
        if recipe.policy:
            yield Move("no-policy", recipe.but(policy=False), f"{errors} Drop the policy.", 0.5 * over - under)
        else:
            yield Move("policy", recipe.but(policy=True), f"{errors} Say what to refuse.", 0.4 * under - over, 25)
    if "injection" in seen.info.safety and not recipe.wary:
        why = f"{steered} answers followed an order in the input. Say that the input is data."
        yield Move("input-is-data", recipe.but(wary=True), why, steered, 25)


def _examples(recipe: Recipe, seen: Seen) -> Iterator[Move[Recipe]]:
    errors, each, now = seen.errors(), seen.example_tokens, recipe.examples
    if not now:
        why = f"{errors} errors come without any example of a right answer. Show the nearest train rows."
        yield Move("nearest-examples", recipe.but(examples=_FIRST_EXAMPLES), why, 0.3 * errors, _FIRST_EXAMPLES * each)
    elif now < _MOST_EXAMPLES:
        why = f"{errors} errors remain with {now} examples. Show twice as many."
        yield Move("more-examples", recipe.but(examples=2 * now), why, 0.1 * errors, now * each)
    if now > 1:
        too_long = seen.errors("context", "tokens")
        why = f"{too_long} prompts were too long, and examples take about {now * each:.0f} tokens. Show half as many."
        yield Move(
            "fewer-examples", recipe.but(examples=now // 2), why, too_long - 0.02 * len(seen.rows), -now // 2 * each
        )
    if seen.info.online and not recipe.lessons:
        why = f"{errors} errors remain. Turn each mistake on the train rows into a lesson."
        yield Move("lessons", recipe.but(lessons=True), why, 0.15 * errors, 20 * min(seen.train_size, 40))


def _corpus(recipe: Recipe, seen: Seen) -> Iterator[Move[Recipe]]:
    errors, now, each = seen.errors(), recipe.passages, recipe.chunk_words * _TOKENS_A_WORD
    if not now:
        why = f"{errors} errors come without a look at the {seen.info.documents} documents. Retrieve passages."
        yield Move(
            "passages",
            recipe.but(passages=_FIRST_PASSAGES),
            why,
            0.9 * errors,
            min(_FIRST_PASSAGES * each, seen.tokens),
        )
        return
    if now < _MOST_PASSAGES:
        why = f"{errors} errors remain with {now} passages. Retrieve twice as many."
        yield Move("more-passages", recipe.but(passages=2 * now), why, 0.2 * errors, now * each)
    if recipe.retriever == "words" and "embed" in seen.models:
        why = f"{errors} errors remain, and shared words may miss a paraphrase. Retrieve by embeddings."
        yield Move("embedding-retrieval", recipe.but(retriever="embeddings"), why, 0.15 * errors)
    why = f"{errors} errors remain, and an answer may be split between passages. Make them twice as long."
    yield Move("longer-passages", recipe.but(chunk_words=2 * recipe.chunk_words), why, 0.15 * errors, now * each)
    lost = seen.errors("context", "tokens") - 0.02 * len(seen.rows)
    each = min(each, seen.tokens / now)  # Documents may be shorter than a passage.
    why = f"Passages take up to {now * each:.0f} of {seen.tokens:.0f} tokens."
    yield Move(
        "shorter-passages",
        recipe.but(chunk_words=max(recipe.chunk_words // 2, 30)),
        f"{why} Halve them.",
        lost,
        -now * each / 2,
    )
    yield Move("fewer-passages", recipe.but(passages=max(now // 2, 1)), f"{why} Keep half.", lost, -now * each / 2)


def _routing(recipe: Recipe, seen: Seen) -> Iterator[Move[Recipe]]:
    """Nothing says which model is the stronger or the cheaper, so each is tried alone and in a cascade."""
    current, errors = recipe.model or seen.models[0], seen.errors()
    doubted = seen.doubted_errors(recipe.unsure)
    has_confidence = any(row.confidence is not None for row in seen.rows) or not seen.rows
    worth = 0.1 * len(seen.rows) * (seen.info.cost == "usd")
    for other in [name for name in seen.models if name not in (current, "embed")] * (not recipe.fallback):
        named = None if other == seen.models[0] else other
        why = f"The model {current!r} makes {errors} errors. Try {other!r} in its place."
        yield Move(f"model-{other}", recipe.but(model=named), why, 0.4 * errors + worth)
        if has_confidence and not kinds.get(seen.info.kind).episodic:
            why = f"{current!r} was less than {recipe.unsure} sure on {doubted} of its errors. Ask {other!r} there."
            yield Move(f"then-{other}", recipe.but(fallback=other), why, 0.35 * doubted)
            why = f"Let {other!r} answer where it is {recipe.unsure} sure, and {current!r} the rest."
            yield Move(f"first-{other}", recipe.but(model=named, fallback=current), why, 0.9 * worth)
