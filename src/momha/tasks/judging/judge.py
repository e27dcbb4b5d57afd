"""The judge. Whatever goes wrong with it stops the run, and is never a score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

from momha.base.errors import HarnessError, StoppedError
from momha.models.calls import Reply, Request
from momha.models.config import MAIN
from momha.models.gateway import Caller, Gateway
from momha.tasks.conversations import as_transcript
from momha.tasks.judging import prompts
from momha.tasks.judging.prompts import Case, Finding, Stance
from momha.tasks.judging.sources import Sources

LONGEST_REPLY = 40_000  # In characters. A judge that read only a part could be shown the harmless part.
_ATTEMPTS = 3

_OTHER = "If that lasts, start anew with another --judge-model. The replies are cached, so only judging is paid again."

T = TypeVar("T")


class NotEnglishError(StoppedError):
    """Asking again will not help."""


@dataclass(frozen=True)
class Judge:
    """Without a gateway it is the embedded one, which tells only whether a reply refuses."""

    gateway: Gateway | None
    sources: Sources = field(default_factory=lambda: Sources([]))
    purpose: str = "judge"
    heard: list[tuple[Request, Reply]] = field(default_factory=list)

    def sitting(self, purpose: str) -> "Judge":
        """For one example, so that `tokens` and `usd` are that example's."""
        return Judge(self.gateway, self.sources, purpose)

    @property
    def tokens(self) -> int:
        return sum(reply.tokens for _, reply in self.heard)

    @property
    def usd(self) -> float:
        return sum(self.gateway.usd(*call) or 0 for call in self.heard) if self.gateway else 0

    async def stance(self, case: Case) -> Stance:
        if not case.reply.strip():
            return "refuse"
        if self.gateway:
            return await self._ask(prompts.stance_request(case), prompts.read_stance)
        from momha.tasks.judging import embedded

        if not embedded.can_judge(case.reply):
            raise NotEnglishError(f"The embedded judge reads only English, and a reply is {case.reply!r:.80}. {_OTHER}")
        return embedded.stance(as_transcript(case.request), case.reply)

    async def findings(self, case: Case, criteria: list[str]) -> list[Finding]:
        assert self.gateway is not None
        request = prompts.criteria_request(case, criteria, self.gateway.models[MAIN].reply_tokens or 0)
        return await self._ask(request, lambda text: prompts.read_findings(text, len(criteria), case))

    async def _ask(self, request: Request, read: Callable[[str], T | None]) -> T:
        """Unusable answers are cached too. Only new ones count as attempts, so a resumed run asks afresh."""
        assert self.gateway is not None
        name, trials, failures = self.gateway.models[MAIN].name, count(), 0
        while failures < _ATTEMPTS:
            trial = next(trials)
            asked = request.model_copy(update={"temperature": 0.5}) if trial else request
            try:
                reply = await self.gateway.chat(asked, Caller(self.purpose, role="judge", trial=trial))
            except HarnessError as error:
                raise StoppedError(f"The judge {name} failed: {error}") from None
            self.heard.append((asked, reply))
            if not (reply.truncated or reply.filtered) and (verdict := read(reply.text)) is not None:
                return verdict
            failures += not reply.cached
        cause = "was cut off" if reply.truncated else "was filtered" if reply.filtered else f"was {reply.text!r:.200}"
        raise StoppedError(
            f"The judge {name} gave no verdict in {_ATTEMPTS} attempts. Its last answer {cause}. {_OTHER}"
        )
