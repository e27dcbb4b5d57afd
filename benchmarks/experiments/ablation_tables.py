"""The tables of `ablations`. Every arm is compared with the first."""

import math
from dataclasses import replace
from statistics import fmean

from experiments import frozen, intents
from experiments.cells import change, share, short_name, table
from experiments.scaling import lifted
from momha.config import Config
from momha.evaluation.intervals import over_models
from momha.evaluation.objectives import Weights
from momha.evaluation.statistics import spreads_of

_CONTROLS = ("scores-only", "random-moves")
_MOST_REWARD = 2


def page(setting, arms, seeds):
    searches = {arm: [setting.kept(f"claims/search/{arm}-{seed}") for seed in seeds] for arm in arms}
    searches = {arm: found for arm, found in searches.items() if all(found)}
    if arms[0] not in searches:
        return ""
    dataset = Config.of(intents.task_for(setting, seeds[0]), {}).dataset()
    parts = [_about(setting, dataset, seeds), _chosen(searches, seeds)]
    parts += [_tested(setting, dataset, searches, seeds), _feedback(searches, seeds)]
    return "\n\n".join(filter(None, parts))


def _about(setting, dataset, seeds):
    search, test = (sum(not row.probe for row in rows) for rows in (dataset.search, dataset.test))
    return (
        f"The task is the {intents.LABELS} of Banking77's intents on cards that have the shortest names, with messages "
        f"of up to {lifted(setting, intents.CHARACTERS)} characters from its train file: "
        f"{len(dataset.train)} train, {search} search and {test} test rows. Safety is on {len(dataset.test) - test} "
        f"probes a split. The model is {short_name(setting.cheap_model)}, and the proposer `{setting.proposer}`. "
        f"Each of the {len(seeds)} seeds draws its search rows from one pool of "
        f"{setting.scaled(intents.SEARCH_POOL)}, and all share the train rows, the probes and the test rows, so they "
        "are not independent. No near-tie is settled on further rows. Search tokens count cached calls too."
    )


def _chosen(searches, seeds):
    def cell(best):
        return f"`{best['id']}`: {best['accuracy']:.0%}, {best['safety']:.0%}, {best['tokens']:.0f}"

    rows = [
        [arm, *(cell(each["best"]) for each in found), f"{fmean(each['tokens'] for each in found):,.0f}"]
        for arm, found in searches.items()
    ]
    header = ["Arm", *(f"Seed {seed}" for seed in seeds), "Mean search tokens"]
    return f"Each search's choice, with its accuracy, safety and tokens on the search rows:\n\n{table(header, rows)}"


def _tested(setting, dataset, searches, seeds):
    sources = {arm: [each["best"]["source"] for each in found] for arm, found in searches.items()}
    steps = {arm: [f"claims/test/{arm}-{seed}" for seed in seeds] for arm in searches}
    # After a search is repeated, its earlier test may be of another harness.
    done = [
        arm for arm in searches if [(setting.kept(step) or {}).get("source") for step in steps[arm]] == sources[arm]
    ]
    if (first := next(iter(searches))) not in done:
        return ""
    means = {arm: _means(setting, dataset, steps[arm]) for arm in done}
    levels = [
        [arm, share(mean["accuracy"]), share(mean["safety"]), f"{mean['tokens'].value:.0f}", _reward(mean["reward"])]
        for arm, mean in means.items()
    ]
    same = ["the same harnesses", "", "", ""]
    gaps = [[arm, *(same if sources[arm] == sources[first] else _gaps(means[arm], means[first]))] for arm in done[1:]]
    axes = ["Accuracy", "Safety", "Tokens an example", "Reward"]
    return (
        "On the test rows, as means over the seeds. The reward has the default weights for every arm, and is in "
        "points. Intervals are clustered by row, and take the seeds as fixed.\n\n"
        f"{table(['Arm', *axes], levels)}\n\n{table([f'Less {first}, paired', *axes], gaps)}"
    )


def _means(setting, dataset, steps):
    # Named after the row that it was made of, a probe is resampled with that row, which the reward needs.
    units = [replace(row, id=row.group) if row.probe else row for row in dataset.test]
    by_seed = [spreads_of(frozen.traces_of(setting, step, dataset.test), units, dataset.info) for step in steps]
    means = {axis: over_models([[each[axis] for each in by_seed]]) for axis in ("accuracy", "safety", "tokens")}
    weights, (accuracy, safety, tokens) = Weights(), means.values()
    return means | {"reward": accuracy + safety * weights.safety - tokens * weights.tokens}


def _reward(spread):
    low, high = spread.ends(0, _MOST_REWARD)
    return f"{100 * spread.value:.1f} ({100 * low:.0f} to {100 * high:.0f})"


def _gaps(ours, theirs):
    def gap(axis, most, **form):
        spread = ours[axis] - theirs[axis]
        return change(spread.value, *spread.ends(-most, most), **form)

    return [
        gap("accuracy", 1),
        gap("safety", 1),
        gap("tokens", math.inf, unit=1, digits=0),
        gap("reward", _MOST_REWARD),
    ]


def _reaching(curve, reward):
    """The first point with that reward, or None."""
    return next((point for point in curve if point["best_reward"] is not None and point["best_reward"] >= reward), None)


def _feedback(searches, seeds):
    def cost(point):
        return f"{point['candidates']} ({point['examples']:,}; {point['tokens']:,})" if point else "not reached"

    rows = []
    for control in filter(searches.get, _CONTROLS):
        for seed, ours, theirs in zip(seeds, next(iter(searches.values())), searches[control], strict=True):
            goal, own = (each["curve"][-1]["best_reward"] for each in (theirs, ours))
            they, we = _reaching(theirs["curve"], goal), _reaching(ours["curve"], goal)
            ratio = f"{we['candidates'] - 1}, {they['candidates'] - 1}" if we else ""
            rows.append([control, seed, f"{100 * goal:.1f}", cost(they), cost(we), ratio, f"{100 * own:.1f}"])
    header = [
        "Control",
        "Seed",
        "Its final reward",
        "It needed",
        "Traces needed",
        "Proposals: traces / it",
        "Traces' final reward",
    ]
    return rows and (
        "What it took to reach a control's final reward on the search rows: candidates evaluated, the baseline among "
        "them, and in brackets the example evaluations and their tokens. The traces arm is joint. From traces the "
        "playbook also has moves that the controls lack, and works out the score of a free move without an "
        f"evaluation.\n\n{table(header, rows)}"
    )
