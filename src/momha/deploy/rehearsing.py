"""Finding out, without a model, whether a harness acts in the user's process as it did confined.

A confined harness runs with PYTHONHASHSEED=0, which fixes the order of its sets. No thread can have a seed of its own.
"""

import ast

from momha.base.storage import digest
from momha.deploy.contents import Bundle, Essentials
from momha.models.calls import Reply, Request
from momha.sandbox import guard
from momha.sandbox.outcome import Host, Sandbox, replaying

_ROWS = 12
_HASHING = ("set", "frozenset", "hash")


def may_depend_on_hashes(source: str) -> bool:
    return any(
        isinstance(node, ast.Set | ast.SetComp) or (isinstance(node, ast.Name) and node.id in _HASHING)
        for node in ast.walk(guard.parse(source))
    )


async def rehearse(sandbox: Sandbox, bundle: Bundle[Essentials]) -> str:
    """A digest of what it asks in `learn`, and of what it asks and predicts for some train rows. Nothing is paid.

    Empty if it cannot learn from the record alone.
    """
    labels, train = bundle.manifest.task.labels, bundle.program.train

    async def chat(request: Request) -> Reply:
        answers = request.choices or labels or ["0"]
        return Reply(text=answers[int(digest(request.as_json())[:8], 16) % len(answers)])

    host = Host(chat)
    async with sandbox.learn(bundle.program, replaying(bundle.learning, host)) as harness:
        if harness.learning.failure:
            return ""
        outcomes = [harness.learning]
        for row in train[:: len(train) // _ROWS + 1]:
            outcomes.append(await harness.run({name: row.get(name) for name in bundle.manifest.task.inputs}, 0, host))
    asked = [[call.request.as_json() for call in outcome.calls] for outcome in outcomes]
    return digest([asked, [(outcome.result or {}).get("prediction") for outcome in outcomes]])[:16]
