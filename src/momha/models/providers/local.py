"""The embedded llama.cpp model."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from momha.base.errors import HarnessError
from momha.base.storage import digest
from momha.models.calls import Reply, Request, TransientError
from momha.models.config import Model
from momha.models.embedded.choices import ChoiceTree, spellings
from momha.models.embedded.process import ServerProcess
from momha.models.embedded.requirements import check_runnable
from momha.models.embedded.slots import Layout, Slots, Turn
from momha.models.providers import chat_format
from momha.models.providers.local_embedder import LocalEmbedder
from momha.models.transport import require

_REPLY_TOKENS = 256  # Small models ramble, and each token costs the user's time.
_CONTEXT = 8192
_RIVALS_SEEN = 40
_CHAT = "/v1/chat/completions"
_CONTROL_TOKEN = re.compile(r"<(\|\w+\|>)")


class Embedded:
    def __init__(self, model: Model) -> None:
        check_runnable(model)
        require("aiohttp")
        from momha.models.embedded.weights import locate

        weights = locate(model.served_name)
        self._context = model.context or _CONTEXT
        defaults = {"input_price": 0.0, "output_price": 0.0, "reply_tokens": _REPLY_TOKENS, "context": self._context}
        self.model = Model(**{**defaults, **model.model_dump(exclude_none=True), "name": f"local/{weights.name}"})
        self.identity: object = ["local", weights.fingerprint, model.extra_body]
        self.weights = digest([weights.contents, self._context])[:12]  # The context decides what is too long.
        self._server = ServerProcess(weights.file, Layout.holding(0, self._context))
        self._slots = Slots(self._server.layout.slots)
        self._tokenizing = asyncio.Lock()  # Else each example of the first wave would ask for every label.
        self._tokens: dict[str, tuple[int, ...]] = {}

    async def complete(self, request: Request, seed: int) -> Reply:
        reply = await self._complete(request, seed)
        reply.fingerprint = self.weights
        return reply

    async def _complete(self, request: Request, seed: int) -> Reply:
        body = {**chat_format.to_body(request), "seed": seed, "top_logprobs": 1, **self.model.extra_body}
        for message in body["messages"]:  # Text that spells a control token must stay text.
            message["content"] = _CONTROL_TOKEN.sub("<\u200b\\1", message["content"])
        if request.tools:
            del body["top_logprobs"]
        if request.choices:
            return await self._choose(request, request.choices, body)
        return chat_format.from_answer(request, await self._ask(request, body))

    async def _choose(self, request: Request, choices: list[str], body: dict[str, Any]) -> Reply:
        async with self._tokenizing:
            tree = ChoiceTree({await self._tokenize(text): choice for text, choice in spellings(choices).items()})
        del body["response_format"]
        body.pop("stop", None)
        body |= {
            "grammar": tree.grammar(),
            "max_tokens": tree.depth + 1,
            "top_logprobs": _RIVALS_SEEN,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        answer = await self._ask(request, body)
        text, confidence = tree.read(answer["choices"][0]["logprobs"]["content"])
        reply = chat_format.from_answer(request, answer)
        return reply.model_copy(update={"text": text, "confidence": confidence, "truncated": False})

    async def _tokenize(self, text: str) -> tuple[int, ...]:
        if text not in self._tokens:
            answer = await self._server.post("/tokenize", {"content": text, "parse_special": False})
            self._tokens[text] = tuple(answer["tokens"])
        return self._tokens[text]

    async def _ask(self, request: Request, body: dict[str, Any]) -> dict[str, Any]:
        async with self._tokenizing:  # Also keeps the requests in their order, and out of a restart.
            text = (await self._server.post("/apply-template", body))["prompt"]
            prompt = tuple((await self._server.post("/tokenize", {"content": text, "add_special": True}))["tokens"])
            await self._make_room(len(prompt), body["max_tokens"])
        # A choice is nearly all prompt, which fills the CPU by itself, and neighbours would change its rounding.
        async with self._slots.turn(prompt, alone=bool(request.choices)) as turn:
            body = body | {"id_slot": turn.slot}
            if turn.loads and not await self._slot_state("restore", turn.slot, turn.loads):
                self._slots.shelf.forget(turn.loads)
                turn.saves = True
            if not turn.saves:
                return await self._server.post(_CHAT, body)
            # Others may be waiting for this prefix, so a long reply is written only once it is saved.
            first = await self._server.post(_CHAT, body if request.choices else body | {"max_tokens": 1})
            await self._save(turn)
            if request.choices:
                return first
            answer = await self._server.post(_CHAT, body)
        answer["usage"]["prompt_tokens_details"] = first["usage"].get("prompt_tokens_details")
        return answer

    async def _make_room(self, prompt: int, reply: int) -> None:
        if prompt >= self._context:
            raise HarnessError("context", f"the prompt has {prompt} tokens, and the context holds {self._context}")
        layout = Layout.holding(prompt + reply + 1, self._context)
        if layout.tokens > self._server.layout.tokens:
            async with self._slots.turn((), alone=True):
                self._server.layout, self._slots = layout, Slots(layout.slots)
                await self._server.close()

    async def _save(self, turn: Turn) -> None:
        name = self._slots.shelf.new_name()
        saved = await self._slot_state("save", turn.slot, name)
        self._server.remove(self._slots.shelf.add(name, turn.prompt, saved["n_written"]) if saved else [name])
        self._slots.saved(turn)

    async def _slot_state(self, action: str, slot: int, file: str) -> dict[str, Any] | None:
        """If this fails, for want of room or after a restart, a slot reads the whole prompt instead."""
        with suppress(HarnessError, TransientError):
            return await self._server.post(f"/slots/{slot}?action={action}", {"filename": file})
        return None

    async def close(self) -> None:
        await self._server.close()


connect = Embedded
connect_embedder = LocalEmbedder
