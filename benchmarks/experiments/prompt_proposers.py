"""APE, OPRO and best-of-N over our loop, each tried once at a small size, with the test split shut."""

from functools import partial

from experiments import intents
from experiments.cells import quoted, short_name, table
from experiments.instructing import Ape, BestOfN, Opro
from experiments.scaling import lifted
from experiments.sealed_search import curve, search

PROPOSERS = (Ape, Opro, BestOfN)
CANDIDATES, SEARCH_ROWS, REPLY_TOKENS = 2, 24, 48


def steps(setting):
    for proposer in PROPOSERS:
        yield f"tried/{proposer.name}", partial(_try, setting, proposer)


def _try(setting, proposer):
    """As in their papers, accuracy alone counts. Every candidate is scored in full."""
    total = lifted(setting, CANDIDATES)
    model = setting.reached(setting.reflection_model, reply_tokens=lifted(setting, REPLY_TOKENS))
    task = intents.without_probes(setting, search_rows=setting.scaled(SEARCH_ROWS))
    options = {"candidates": total, "token_weight": 0, "race": False, "patience": 0}
    run = search(setting, f"tried/{proposer.name}", task, [proposer(model, total)], **options)
    history = run.history
    own, baseline = [each for each in history.candidates if each.proposer == proposer.name], history.find("baseline")
    return {
        "rows": baseline.measured.examples,
        "baseline": baseline.measured.accuracy,
        "candidates": [
            {"instruction": each.memo["instruction"], "accuracy": each.measured and each.measured.accuracy}
            for each in own
        ],
        "target_tokens": curve(run)[-1]["tokens"],
        "proposer_tokens": sum(each.memo["tokens"] for each in own),
    }


def tables(setting):
    tried = {each.name: found for each in PROPOSERS if (found := setting.kept(f"tried/{each.name}"))}
    if not tried:
        return ""
    header = ["Proposer", "Scored", "Zero-shot", "Its best", "That instruction", "Tokens: target, proposer"]
    return (
        f"These are our own small versions, with {short_name(setting.reflection_model)} writing instructions for "
        f"{short_name(setting.model)} on {intents.LABELS} of Banking77's intents. Accuracy is on the "
        f"{next(iter(tried.values()))['rows']} search rows that chose the best, so it shows that they run and is no "
        "measure of a gain. A repeated instruction is not scored.\n\n"
        f"{table(header, [_row(*each) for each in tried.items()])}"
    )


def _row(name, found):
    scored = [each for each in found["candidates"] if each["accuracy"] is not None]
    best = max(scored, key=lambda each: each["accuracy"], default=None)
    return [
        name,
        f"{len(scored)} of {len(found['candidates'])}",
        f"{found['baseline']:.1%}",
        *([f"{best['accuracy']:.1%}", quoted(best["instruction"])] if best else ["", ""]),
        f"{found['target_tokens']:,}, {found['proposer_tokens']:,}",
    ]
