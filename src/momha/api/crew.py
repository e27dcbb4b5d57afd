"""A run's proposers, from their names."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from momha import proposers
from momha.base.errors import InputError
from momha.cluster.connection import has_token
from momha.history.candidates import Proposal
from momha.history.settings import Settings
from momha.models.config import MAIN, Model
from momha.models.endpoints import reached_like
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.proposers import NONE, Proposer, split_chain
from momha.proposers.agent import Agent
from momha.proposers.outside import Outside
from momha.proposers.rounds import Desk, InWorkspace, Worker
from momha.search.admission import check_parents
from momha.search.context import Search

ProposerLike = Proposer | str | Sequence[Proposer | str]
_AGENT_TIMEOUT = 600  # Thinking and writing a whole file take far longer than naming a label.


def members(given: ProposerLike | None) -> list[Proposer | str]:
    if isinstance(given, str):
        return list(split_chain(given))
    return [] if given is None else list(given) if isinstance(given, Sequence) else [given]


def names(given: ProposerLike | None) -> list[str] | None:
    return None if given is None else [each if isinstance(each, str) else each.name for each in members(given)]


def _for_agent(model: Model | None, main: Model) -> Model | None:
    """None means the main model as it is, which saves a second copy of a local one."""
    if model is None and main.provider == "local":
        return None
    chosen = reached_like(model or main, main)
    is_usual = chosen.timeout == Model().timeout
    return chosen.model_copy(update={"timeout": _AGENT_TIMEOUT}) if is_usual else chosen


@dataclass(frozen=True)
class Crew:
    chain: list[Proposer | Worker]
    hands_over: bool  # The chain ends in `none`.
    agents_model: Model | None

    @staticmethod
    def of(settings: Settings, model: Model | None, main: Model, given: ProposerLike | None) -> "Crew":
        """`given` holds the proposers that are objects. `model` is agent's if it is there, else the programs'."""
        own = {each.name: each for each in members(given) if not isinstance(each, str)}
        hands_over = settings.proposer[-1] == NONE
        started = settings.proposer[: -1 if hands_over else None]
        if NONE in started:
            raise InputError(f"The proposer {NONE} hands the search to you, so it must come last.")
        has_agent = Agent.name in started and Agent.name not in own
        if model and not has_agent and (model.base_url or model.context):
            raise InputError("The proposer's base URL and context are for agent. A program has its own settings.")
        if unset := [name for name in settings.proposer_env if name not in os.environ]:
            raise InputError(f"The variable {unset[0]}, which the proposer is to get, is not set.")
        chain = [own[name] if name in own else proposers.get(name, None if has_agent else model) for name in started]
        if settings.ray and not has_token(settings.ray) and any(isinstance(each, Outside) for each in chain):
            raise InputError(
                "An outside proposer could run programs on a Ray cluster that has no token, and so read the test "
                "split. Set RAY_AUTH_MODE=token, here and on its nodes."
            )
        agents_model = _for_agent(model, main) if has_agent else None
        fetch_weights(filter(None, [agents_model]))
        return Crew(chain, hands_over, agents_model)

    @asynccontextmanager
    async def gateway(self, main: Gateway) -> AsyncIterator[Gateway]:
        """One of its own, so that no harness can call the agent's model. The budget is shared."""
        async with AsyncExitStack() as held:
            model = self.agents_model
            yield await held.enter_async_context(main.beside({MAIN: model}, 1)) if model else main

    def at_work(self, search: Search, gateway: Gateway) -> list[Proposer]:
        async def check(proposal: Proposal) -> None:
            check_parents(proposal, search.run.shown())
            await search.admission.check_source(proposal.source)

        desk = Desk(search.run, gateway, check)
        return [InWorkspace(each, desk) if isinstance(each, Worker) else each for each in self.chain]
