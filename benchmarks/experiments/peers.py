"""The real peers in each contest: a search, and then the program that it picked, once on the test rows.

A step's folder has that program, the peer's own output, and every call with its reply.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

from experiments.contests import CONTESTS, PROPOSALS, budget_of, dataset_of
from experiments.frozen import keep_traces
from experiments.peer_process import metered, run_peer
from momha import kinds
from momha.base.files import read_json, write_json
from momha.evaluation.openings import log_opening


@dataclass(frozen=True)
class Peer:
    script: str
    proposals: int
    reflection_tokens: int = 200  # The longest reply.


PEERS = {
    "dspy-knn": Peer("with_knn", 0),
    "dspy-mipro": Peer("with_mipro", max(PROPOSALS, 3)),  # With fewer, it bootstraps no demos.
    "gepa": Peer("with_gepa", PROPOSALS),
    "openevolve": Peer("with_openevolve", PROPOSALS - 1, reflection_tokens=300),
    "textgrad": Peer("with_textgrad", PROPOSALS),
}
_TRIAL_ROWS = 8


def systems(setting):
    """One update of TextGrad asks the reflection model seven times, so it enters only at full strength."""
    return [name for name in PEERS if name != "textgrad" or _full_strength(setting)]


def steps(setting):
    for task in CONTESTS:
        for system in systems(setting):
            yield f"peers/{task}/{system}", partial(_search_step, setting, task, system)
    if "textgrad" not in systems(setting):
        yield "tried/textgrad", partial(_try_textgrad, setting)
    for task in CONTESTS:
        for system in systems(setting):
            yield f"test/{task}/{system}", lambda task=task, system=system: asyncio.run(_test(setting, task, system))


def _full_strength(setting):
    return setting.scale > 1 or not setting.reflection_model.startswith("local/")


def _search_step(setting, task, system):
    rows, proposals = dataset_of(setting, task).search, setting.scaled(PEERS[system].proposals)
    folder = setting.folder / "peers" / task / system
    return asyncio.run(_search(setting, task, system, folder, rows, proposals=proposals, batch=3))


def _try_textgrad(setting):
    rows, folder = dataset_of(setting, "banking77").search[:_TRIAL_ROWS], setting.folder / "tried/textgrad"
    figures = asyncio.run(_search(setting, "banking77", "textgrad", folder, rows, proposals=1, batch=1))
    return figures | {"task": "banking77", "rows": len(rows)}


async def _search(setting, task, system, folder, rows, **sizes):
    dataset, peer = dataset_of(setting, task), PEERS[system]
    job = _job(setting, dataset, system, sizes | {"search": [_answered(row, dataset.info) for row in rows]})
    limits = setting.scaled(peer.reflection_tokens), budget_of(setting, task)
    async with metered(setting, dataset, folder / "search.jsonl", *limits) as meter:
        found = await run_peer(setting, job, meter, folder / "search.log")
    write_json(folder / "program.json", found["program"])
    # For the table, and not part of the peer's search. The replies are cached, unless there was no search.
    async with metered(setting, dataset, folder / "scoring.jsonl") as scoring:
        texts = await _predict(setting, dataset, system, found["program"], rows, scoring, folder / "scoring.log")
        score = (await scoring.scores([row.id for row in rows], texts))["metric"]
    ended = "budget" if meter.exhausted else "proposals"
    return {
        "tokens": sum(meter.tokens.values()),
        "by_role": meter.tokens,
        "embedding_tokens": meter.embedding_tokens + scoring.embedding_tokens,
        "search_score": score,
        "proposals": found.get("proposals", meter.calls["reflection"]),
        "changed": found["program"] != found["seed"],
        "stopped": ended if peer.proposals else "it has no search, and needs no search tokens",
    }


async def _test(setting, task, system):
    dataset, folder = dataset_of(setting, task), setting.folder / "test" / task / system
    program = read_json(setting.folder / "peers" / task / system / "program.json")
    log_opening(str(folder.resolve()), dataset.test)
    async with metered(setting, dataset, folder / "test.jsonl") as meter:
        texts = await _predict(setting, dataset, system, program, dataset.test, meter, folder / "test.log")
        traces = await asyncio.gather(*map(meter.trace, dataset.test, texts))
    for at, trace in enumerate(traces):
        trace.embedded_tokens = meter.by_example[str(at)]  # A trace has no other place for tokens without their calls.
    return keep_traces(folder, traces) | {"embedding_tokens": meter.embedding_tokens}


async def _predict(setting, dataset, system, program, rows, meter, log):
    job = _job(setting, dataset, system, {"program": program, "rows": [_shown(row, dataset.info) for row in rows]})
    return await run_peer(setting, job, meter, log)


def _job(setting, dataset, system, work):
    """What every peer is told: the words of momha's own baseline, with the labels or the schemas."""
    info = dataset.info
    instruction, reply_with, form = kinds.get(info.kind).instruction(info).rpartition("Reply with")
    return {
        "script": PEERS[system].script,
        "full_strength": _full_strength(setting),
        "instruction": instruction.strip(),
        "reply_format": reply_with + form,
        "input": info.inputs[0],
        "output": info.target,
        "labels": info.labels,
        "train": [_answered(row, info) for row in dataset.train],
        **work,
    }


def _shown(row, info):
    database = row.inputs.get(info.details.get("database_input"))
    return {"text": row.inputs[info.inputs[0]], "database": database, "schema": row.inputs.get("schema")}


def _answered(row, info):
    return _shown(row, info) | {"id": row.id, "answer": row.target}
