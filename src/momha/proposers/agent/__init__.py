"""The built-in coding agent: a tool loop on any chat model, through the gateway."""

import json
from dataclasses import replace
from itertools import count

from momha.base.errors import HarnessError, RejectedError, StoppedError
from momha.base.storage import read_json, write_json
from momha.base.text import one_line
from momha.evaluation.gates import fingerprint
from momha.history.workspace import PROPOSALS
from momha.models.calls import Message, Reply, Request, ToolCall
from momha.models.config import MAIN
from momha.models.gateway import Caller
from momha.proposers.agent import plain
from momha.proposers.agent.files import PASSES
from momha.proposers.agent.tools import Toolbox
from momha.proposers.agent.window import Exchange, Window
from momha.proposers.headers import read_proposal
from momha.proposers.rounds import Turn, Worker
from momha.queries.detail import show

_HOSTED_CONTEXT = 48_000  # Each step pays for the whole conversation again, so more is rarely worth it.
_MOST_STEPS = 30
_LAST_STEPS = 5
_MOST_SETBACKS = 3
_TEMPERATURE = 0.7

_WITH_TOOLS = (
    "Look into the history with the tools, then write each candidate to proposals/NAME.py with its hypothesis and "
    "parents. Leave a note for your later rounds. When you are done, reply without a tool call."
)
_CUT_OFF = "Your reply was cut off at its length limit, so none of it was used. Think less, and write a shorter file."
_NO_CANDIDATE = "You have not written a candidate yet. Write a whole file, with `class Harness`, now."


class Agent(Worker):
    """What it finds out about its model holds for later rounds."""

    name = "agent"

    def __init__(self) -> None:
        self.window: Window | None = None
        self.calls_tools: bool | None = None  # None until the model has shown which.

    async def work(self, turn: Turn) -> None:
        context = turn.desk.gateway.models[MAIN].context or _HOSTED_CONTEXT
        self.window, known = self.window or Window(context), turn.folder / "agent.json"
        if turn.taken_up_again and known.exists():  # From the same start, the cache replays its steps.
            turn.desk.run.workspace.move_proposals(turn.folder / "left-over")
            stored = read_json(known)
            self.window, self.calls_tools = Window(min(stored["context"], context)), stored["calls_tools"]
        write_json(known, {"context": self.window.tokens, "calls_tools": self.calls_tools})
        turn.transcript.write_bytes(b"")
        try:
            await _Conversation(self, self.window, turn).hold()
        except HarnessError as error:
            turn.round.cause = f"the model refused the request: {error}"
        finally:
            turn.files_read = sorted(set(turn.files_read))


def _program(source: str) -> str:
    try:
        return fingerprint(source)
    except RejectedError:
        return source


class _Conversation:
    def __init__(self, agent: Agent, window: Window, turn: Turn) -> None:
        self._agent, self._window, self._turn = agent, window, turn
        self._toolbox = Toolbox(turn, window.result_room)
        self._exchanges: list[Exchange] = []
        self._setbacks = 0
        self._tried: set[str] = set()
        best = show(turn.history)
        self._toolbox.note_sources(best)
        self._best = [
            f"The best so far is {best.in_words(with_source=False)}",
            f"```python\n{best.source.rstrip()}\n```",
        ]

    async def hold(self) -> None:
        for steps_left in reversed(range(_MOST_STEPS)):
            reply = await self._ask()
            answers = await self._answer(reply)
            if answers and steps_left == _LAST_STEPS:
                hurry = f"{answers[-1].content}\n\nYou have {steps_left} steps left. Write your candidates now."
                answers[-1] = answers[-1].model_copy(update={"content": hurry})
            calls = [] if reply.truncated else reply.tool_calls
            self._exchanges.append([Message(role="assistant", content=reply.text or "...", tool_calls=calls), *answers])
            self._log(self._exchanges[-1])
            if not answers or self._setbacks > _MOST_SETBACKS:
                break
        if not self._written():
            said = (
                "its replies were cut off" if reply.truncated else f"its last reply was {one_line(reply.text, 200)!r}"
            )
            self._turn.round.cause = f"the model wrote no harness in {len(self._exchanges)} steps; {said}"

    async def _answer(self, reply: Reply) -> list[Message]:
        """Nothing, once the round is done."""
        if reply.truncated:
            return self._setback(_CUT_OFF)
        if reply.tool_calls:
            self._agent.calls_tools = True
            return [
                Message(role="tool", tool_call_id=c.id, content=await self._toolbox.call(c)) for c in reply.tool_calls
            ]
        if self._agent.calls_tools and self._written() and not await self._rejections():
            return []
        sources, calls = plain.sources(reply.text), plain.calls(reply.text, self._toolbox.tools)
        if self._agent.calls_tools is None and (sources or calls or self._setbacks):
            self._agent.calls_tools = False
        if calls:
            results = [await self._toolbox.call(call) for call in calls]
            if not sources:
                return [Message(role="user", content="\n\n".join(results))]
        if sources:
            if self._tried.issuperset(programs := set(map(_program, sources))):
                return []  # It sends back what was rejected, and would go on doing so.
            self._tried |= programs
            await self._write(sources, plain.prose(reply.text))
        if rejections := await self._rejections():
            return self._setback("\n\n".join(rejections.values()))
        return [] if self._written() else self._setback(_NO_CANDIDATE)

    async def _write(self, sources: list[str], prose: str) -> None:
        """A repair takes the place of what was rejected."""
        for name in await self._rejections():
            self._toolbox.files.discard(name)
        stem = f"{PROPOSALS}/round-{self._turn.round.number}"
        for source in sources[: self._turn.brief.wanted]:
            names = (f"{stem}-{number}.py" if number > 1 else f"{stem}.py" for number in count(1))
            arguments = {"path": next(name for name in names if name not in self._written()), "content": source}
            if not (declared := read_proposal("", source, self._turn.history)).hypothesis:
                arguments |= {"hypothesis": prose, "parents": ", ".join(declared.parents)}
            await self._toolbox.call(ToolCall(id="plain", name="write", arguments=arguments))

    def _setback(self, text: str) -> list[Message]:
        self._setbacks += 1
        return [Message(role="user", content=text)]

    def _written(self) -> list[str]:
        return [f"{PROPOSALS}/{name}" for name in self._turn.desk.run.workspace.proposals()]

    async def _rejections(self) -> dict[str, str]:
        verdicts = {name: await self._toolbox.files.check(name) for name in self._written()}
        return {name: verdict for name, verdict in verdicts.items() if verdict != f"{name} {PASSES}."}

    async def _ask(self) -> Reply:
        round = self._turn.round
        caller = Caller(
            round.purpose, role="proposer", sample=f"{self._turn.desk.run.record.settings.seed}/{len(self._exchanges)}"
        )
        while True:
            request = self._request()
            try:
                reply = await self._turn.desk.gateway.chat(request, caller)
            except (HarnessError, RejectedError, StoppedError) as error:
                kind = error.kind if isinstance(error, HarnessError) else None
                if kind == "context" and self._window.shrink():
                    continue
                if self._agent.calls_tools is not None or not (
                    kind in ("request", "refused") or "tool" in str(error).lower()
                ):
                    raise
                self._agent.calls_tools = False
            else:
                if not self._exchanges:
                    self._log(request.messages)
                return reply

    def _request(self) -> Request:
        tools = None if self._agent.calls_tools is False else self._toolbox.tools
        brief = self._turn.brief if tools else replace(self._turn.brief, wanted=1)  # Asked for two, they write twins.
        how = _WITH_TOOLS if tools else plain.instructions(self._toolbox.tools)
        taken = sum(len(tool.model_dump_json()) for tool in tools or ())
        system, opening = [brief.task(), brief.skill_text()], [*self._best, brief.standing(), how]
        messages = self._window.fit(system, opening, self._exchanges, taken)
        return Request(messages=messages, tools=tools, max_tokens=self._window.reply_tokens, temperature=_TEMPERATURE)

    def _log(self, messages: list[Message]) -> None:
        lines = (json.dumps(message.model_dump(exclude_defaults=True), ensure_ascii=False) for message in messages)
        with self._turn.transcript.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in lines)
