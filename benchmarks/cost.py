"""What the cache and racing save, by replaying real searches in which every candidate ran on every row.

    MOMHA_DATA=data .venv/bin/python benchmarks/cost.py FOLDER

It first runs those searches into FOLDER, unless they are there: the playbook on SmolLM2-360M, 100 search rows.
Then it replays each one's candidates, unedited and in the order that racing takes them, under 20 seeds of
the rows' order.
"""

import os
import sys
from functools import cache
from pathlib import Path
from statistics import fmean

import momha
from momha.evaluation.intervals import groups_of
from momha.evaluation.objectives import frontier
from momha.evaluation.racing import SAFE_LEAD, Race
from momha.storage.run import Run

DATA, FOLDER, SEEDS = Path(os.environ["MOMHA_DATA"]), Path(sys.argv[1]), range(20)
# Test rows are scored only where racing changes the best.
TASKS = {
    "banking": (DATA / "banking77/train.csv", {}),
    "fever": ("bench:fever-symmetric", {"data_dir": DATA}),
    "wnut": (DATA / "wnut17/wnut17train.conll", {"candidates": 5}),  # For time: its prompts keep growing.
}
ALL_TRAIN_ROWS = {"train_size": 10**6, "progress": False}


def paid(evaluations, cached):
    calls = [call for traces in evaluations for trace in traces for call in trace.calls]
    distinct = {call.request.model_dump_json(): call for call in calls}.values()
    return sum(call.reply.tokens for call in (distinct if cached else calls))


def replay(history, traces, seed):
    """The traces that racing would have paid for, and the scores of the candidates that finish."""
    finished, evaluations = {}, []
    rows = {row.id: row for row in history.search_rows()}
    for name in sorted(traces, key=lambda name: name != "0001-no-model"):  # It sets the bar for the baseline.
        own = traces[name]
        rivals = {each: traces[each] for each in history.rules.ranking(finished) if each in frontier(finished)}
        groups = groups_of(rows[trace.row] for trace in own)
        safe_lead = 0 if name == history.candidates[0].id else SAFE_LEAD
        race = Race([trace.row for trace in own], rivals, history.info, seed, groups=groups, safe_lead=safe_lead)
        *_, last = race.waves(own)
        evaluations.append([own[at] for at in last])
        if not race.lost_to:
            finished[name] = history.scores()[name]
    return evaluations, finished


def area(scores, most_tokens):
    """The hypervolume over accuracy and tokens, from no accuracy at 1.1 times the costliest candidate's tokens."""
    members = [scores[name] for name in frontier(scores)]
    ends = [each.tokens for each in members[1:]] + [1.1 * most_tokens]
    return sum(each.accuracy * (end - each.tokens) for each, end in zip(members, ends, strict=True))


def measure(name, task, options):
    if (FOLDER / name).exists():
        momha.resume(FOLDER / name, progress=False)
    else:
        momha.optimize(task, out=FOLDER / name, proposer="playbook,none", race=False, **options, **ALL_TRAIN_ROWS)
    history = Run(FOLDER / name).history
    scores = history.scores()
    traces = {each: list(history.traces(each).by_row().values()) for each in scores}

    @cache
    def unseen(candidate):
        return momha.evaluate(history.folder / candidate, task, split="test", **options, **ALL_TRAIN_ROWS).accuracy

    replays = [replay(history, traces, seed) for seed in SEEDS]
    bests = [history.rules.ranking(finished)[0] for _, finished in replays]
    most = max(each.tokens for each in scores.values())
    return {
        "candidates": len(scores),
        "full": paid(traces.values(), False),
        "cache": paid(traces.values(), True),
        "racing": fmean(paid(evaluations, False) for evaluations, _ in replays),
        "both": fmean(paid(evaluations, True) for evaluations, _ in replays),
        "same best": fmean(best == history.best() for best in bests),
        "points lost": 100 * fmean(best != history.best() and unseen(history.best()) - unseen(best) for best in bests),
        "hypervolume": fmean(area(finished, most) for _, finished in replays) / area(scores, most),
    }


figures = {name: measure(name, *TASKS[name]) for name in sys.argv[2:] or TASKS}
for name, found in figures.items():
    print(name, {key: round(value, 3) for key, value in found.items()})
full = sum(found["full"] for found in figures.values())
for way in ("cache", "racing", "both"):
    print(f"{way}: {full / sum(found[way] for found in figures.values()):.2f} times fewer tokens")
