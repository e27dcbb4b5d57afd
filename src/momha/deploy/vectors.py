"""The embeddings that an untested candidate's `learn` got. Its traces leave them out, and the call cache has them."""

from dataclasses import replace

from momha.base.errors import BudgetError, InputError
from momha.base.trust import require
from momha.deploy.bundle import Manifest
from momha.deploy.contents import Bundle
from momha.deploy.permissions import permissions
from momha.models.budget import Budget, Ceiling, Ledger
from momha.models.config import EMBED
from momha.models.gateway import Caller, Gateway
from momha.models.stored import reached_today
from momha.sandbox.host import open_sandbox
from momha.sandbox.outcome import Host, replaying

_CONCURRENCY = 16


def lacks_vectors(bundle: Bundle[Manifest]) -> bool:
    return bool(bundle.learning.embedded_tokens and not bundle.learning.vectors)


async def with_vectors(bundle: Bundle[Manifest], ledger: Ledger, max_tokens: int, trust: bool) -> Bundle[Manifest]:
    """Only `learn` knows which texts it embeds, so it runs again, from the record."""
    reached, asked = reached_today(bundle.manifest.models)
    models = {alias: model for alias, model in reached.items() if alias == EMBED}
    is_free = all(model.provider == "local" for model in models.values())
    if is_free or max_tokens:  # Otherwise only the cache is read.
        require(bundle.origin, [*asked, *permissions(bundle.manifest.task, bundle.manifest.models.values())], trust)
    budget = Budget(ledger, Ceiling() if is_free else Ceiling(tokens=max_tokens))
    gateway = Gateway(models, budget, _CONCURRENCY, replay="unchecked")
    try:
        async with gateway, open_sandbox(bundle.manifest.limits) as sandbox:
            host = Host(embed=lambda texts: gateway.embed(texts, Caller("export")))
            async with sandbox.learn(bundle.program, replaying(bundle.learning, host)) as harness:
                learning = harness.learning
    except BudgetError:
        raise InputError(
            f"The call cache no longer has the embeddings that {bundle.manifest.id} learned from "
            f"({bundle.learning.embedded_tokens:,} tokens). To pay for them again, give a larger --max-tokens."
        ) from None
    if learning.failure:
        raise InputError(f"{bundle.manifest.id} does not learn as it did in the search: {learning.failure.message}")
    return replace(bundle, learning=bundle.learning.model_copy(update={"vectors": learning.vectors}))
