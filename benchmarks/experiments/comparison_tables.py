"""Each contest's table, and how momha stands against the best peer."""

from experiments import peers
from experiments.cells import gain, share, table
from experiments.contests import CONTESTS, budget_of, dataset_of
from experiments.frozen import traces_of
from momha.evaluation.statistics import compare, spreads_of

_SYSTEMS = ["System", "Search", "Test", "momha's lead", "No answer", "Tokens an example", "Search tokens", "Proposals"]
_TARGETS = ["Task", "Best peer on the test", "Lead", "Tokens an example: momha, peer"]
_TARGETS += ["Best peer that searches", "Tokens: momha to that one's search score; its whole search"]


def page(setting, plain):
    parts, targets = [], []
    for task in CONTESTS:
        if not setting.kept(f"test/{task}/momha"):
            continue
        dataset = dataset_of(setting, task)
        tested = {
            system: traces_of(setting, f"test/{task}/{system}", dataset.test)
            for system in (*plain, *peers.systems(setting), "momha")
            if setting.kept(f"test/{task}/{system}")
        }
        sizes = f"{len(dataset.train):,} train, {len(dataset.search)} search and {len(dataset.test)} test rows"
        budget = f"a budget of {budget_of(setting, task):,} tokens"
        spent = sum(trace.tokens for traces in tested.values() for trace in traces)
        parts.append(f"**{task}**, {dataset.info.metric}: {sizes}, and {budget}. The tests took {spent:,} tokens.")
        parts.append(table(_SYSTEMS, [_row(setting, task, system, tested) for system in tested]))
        if knn := setting.kept(f"test/{task}/dspy-knn"):
            parts.append(f"For its test, dspy-knn also embedded {knn['embedding_tokens']:,} tokens.")
        if rivals := [system for system in peers.systems(setting) if system in tested]:
            targets.append(_against_the_best(setting, task, rivals, tested))
    parts += [table(_TARGETS, targets)] * bool(targets)
    if tried := setting.kept("tried/textgrad"):
        parts.append(
            f"TextGrad made {tried['proposals']} update on {tried['rows']} search rows of {tried['task']}, for "
            f"{tried['tokens']:,} tokens, and scored {tried['search_score']:.0%} on them."
        )
    return "\n\n".join(parts)


def _row(setting, task, system, tested):
    dataset, searched = dataset_of(setting, task), setting.kept(f"peers/{task}/{system}")
    spreads = spreads_of(tested[system], dataset.test, dataset.info)
    about = searched or {}
    remarks = " (none kept)" * bool(about.get("proposals") and not about.get("changed", True))
    remarks += ", to the budget" * (about.get("stopped") == "budget")
    return [
        f"**momha**: `{searched['id'].partition('-')[2]}`" if system == "momha" else system,
        f"{searched['search_score']:.1%}" if searched else "",
        share(spreads["accuracy"]),
        "" if system == "momha" else gain(compare(tested[system], tested["momha"], dataset.test, dataset.info)),
        sum(not trace.prediction for trace in tested[system]),
        f"{spreads['tokens'].value:,.0f}",
        f"{searched['tokens']:,}" if searched else "0",
        f"{searched['proposals']}{remarks}" if searched else "",
    ]


def _against_the_best(setting, task, rivals, tested):
    """The peer is picked on the test rows, which favours it."""
    dataset = dataset_of(setting, task)
    spreads = {system: spreads_of(traces, dataset.test, dataset.info) for system, traces in tested.items()}
    ranked = sorted(rivals, key=lambda system: (-spreads[system]["accuracy"].value, spreads[system]["tokens"].value))
    lead = compare(tested[ranked[0]], tested["momha"], dataset.test, dataset.info)
    tokens = ", ".join(f"{spreads[system]['tokens'].value:,.0f}" for system in ("momha", ranked[0]))
    searcher = next((system for system in ranked if peers.PEERS[system].proposals), ranked[0])
    theirs, curve = setting.kept(f"peers/{task}/{searcher}"), setting.kept(f"peers/{task}/momha")["curve"]
    reached = (f"{point['tokens']:,}" for point in curve if (point["score"] or -1) >= theirs["search_score"])
    return [task, ranked[0], gain(lead), tokens, searcher, f"{next(reached, 'not reached')}; {theirs['tokens']:,}"]
