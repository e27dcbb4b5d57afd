"""What the writer and the checker are asked, and how their replies are read."""

import json
from dataclasses import dataclass

from momha.base.errors import HarnessError
from momha.base.text import one_line
from momha.kit import normalise, strip_reasoning
from momha.models.calls import ASKED_AGAIN, Message, Reply, Request
from momha.models.gateway import Caller, Gateway
from momha.tasks.structured import strict_object
from momha.tasks.synthesis.order import Order

WRITER, CHECKER = "writer", "checker"
_PURPOSE = "synth"
_AVOIDED_WIDTH = 200
_STYLES = (
    "short and plain",
    "detailed, with specific names or numbers",
    "casual in tone",
    "about an unusual situation",
    "formal in tone",
    "indirect, avoiding the most obvious words",
    "a typical everyday case",
    "harder than most, but with one clear answer",
)


class DroppedError(Exception):
    """An attempt gave no row. The message is the cause under which it is counted."""


@dataclass(frozen=True)
class Example:
    input: str
    target: str


class Asker:
    def __init__(self, gateway: Gateway, order: Order) -> None:
        self._gateway = gateway
        self._order = order
        self.refusal = ""  # The last reason that a provider gave.

    async def write(self, label: str | None, number: int, avoid: list[str]) -> Example:
        order = self._order
        if label is None:
            fields = ["input", "answer"]
            wish = "Write one realistic input for this task, and its correct answer."
        else:
            fields = ["input"]
            wish = (
                f"The labels are: {', '.join(order.labels or ())}.\n"
                f'Write one realistic input whose correct label is "{label}". Do not state the label.'
            )
        parts = [f"{wish} Make the input {_STYLES[(order.seed + number) % len(_STYLES)]}."]
        if avoid:
            parts.append("It must differ from these:\n" + "\n".join(f"- {one_line(a, _AVOIDED_WIDTH)}" for a in avoid))
        parts.append(f"Reply with only a JSON object that has {' and '.join(map(json.dumps, fields))}, as text.")
        schema = strict_object({name: {"type": "string"} for name in fields})
        request = Request(messages=self._prompt(*parts), model=WRITER, temperature=1, schema=schema)
        written = _whole_object(await self._ask(request, Caller(_PURPOSE, WRITER, sample=f"{order.seed}/{number}")))
        return Example(_text(written.get("input")), label or _text(written.get("answer")))

    async def agrees(self, example: Example) -> bool:
        """The checker answers blind, since a model that is shown an answer tends to accept it."""
        shown = f"Input:\n{example.input}"
        if labels := self._order.labels:
            chosen = await self._check(labels, f"The labels are: {', '.join(labels)}.", shown, "Which label fits?")
            return chosen == example.target
        own = await self._check(None, shown, "Reply with only the answer.")
        if normalise(own) == normalise(example.target):
            return True
        both = f"First answer:\n{example.target}", f"Second answer:\n{own}"
        return await self._check(["yes", "no"], shown, *both, "Do the two answers agree in substance?") == "yes"

    async def _check(self, choices: list[str] | None, *parts: str) -> str:
        # One model in both roles is connected once.
        model = CHECKER if CHECKER in self._gateway.models else WRITER
        request = Request(messages=self._prompt(*parts), model=model, choices=choices)
        text = (await self._ask(request, Caller(_PURPOSE, CHECKER))).text
        if choices and text not in choices:
            raise DroppedError("unparsable")
        return text if choices else _text(text)

    def _prompt(self, *parts: str) -> list[Message]:
        return [Message(role="user", content="\n\n".join([f"The task: {self._order.description}", *parts]))]

    async def _ask(self, request: Request, caller: Caller) -> Reply:
        try:
            reply = await self._gateway.chat(request, caller)
        except HarnessError as error:
            self.refusal = str(error)
            raise DroppedError("refused") from None
        if reply.filtered or reply.truncated:
            raise DroppedError("refused" if reply.filtered else "truncated")
        return reply


def _whole_object(reply: Reply) -> dict[str, object]:
    """Reads what the model wrote last, as the gateway's repair would close a string that broke off."""
    written = strip_reasoning((reply.raw or reply.text).rpartition(ASKED_AGAIN)[2])
    try:
        found: dict[str, object] = json.JSONDecoder(strict=False).raw_decode(written, written.index("{"))[0]
    except (ValueError, RecursionError):
        raise DroppedError("unparsable") from None
    return found


def _text(value: object) -> str:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    # Half a surrogate pair is valid in JSON, but cannot be sent on.
    if not text or any("\ud800" <= character <= "\udfff" for character in text):
        raise DroppedError("unparsable")
    return text
