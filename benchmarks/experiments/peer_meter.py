"""The one server that a peer can reach: both models, embeddings and momha's grader, with every token counted.

It speaks the Chat Completions format. The model `target.N` is the target, with its tokens put down to example N.
"""

import asyncio
import json
from collections import Counter

from aiohttp import web

from momha.errors import HarnessError, MomhaError
from momha.evaluation.scoring import accuracy_axis
from momha.evaluation.traces import Trace
from momha.kit import extract_sql
from momha.models.calls import Message, Request
from momha.models.gateway import Caller
from momha.sandbox.protocol import Outcome

_LARGEST_REQUEST = 2**26


class Meter:
    """`caps` has the longest reply of each role. Only `rows` can be scored. Each call is written to `log`."""

    def __init__(self, gateway, grader, rows, caps, budget, log):
        self.tokens = dict.fromkeys(caps, 0)
        self.calls, self.by_example = Counter(), Counter()
        self.embedding_tokens = 0
        self.exhausted = False
        self.fault = asyncio.Future()  # A provider's or the machine's. A peer would take it for a score.
        self._gateway, self._grader, self._caps, self._budget, self._log = gateway, grader, caps, budget, log
        self._rows = {row.id: row for row in rows}
        self._repeats = Counter()

    def application(self):
        application = web.Application(client_max_size=_LARGEST_REQUEST)
        routes = {"chat/completions": self._chat, "embeddings": self._embed, "score": self._score, "state": self._state}
        application.add_routes(web.post(f"/v1/{path}", self._handler(answer)) for path, answer in routes.items())
        return application

    def _prediction(self, text):
        """A query is taken from its fences and chatter, as momha's harnesses do it."""
        if not isinstance(text, str):
            return None
        return extract_sql(text) if self._grader.info.kind == "sql" else text

    async def scores(self, ids, texts):
        traces = await asyncio.gather(*(self.trace(self._rows[id], text) for id, text in zip(ids, texts, strict=True)))
        grades = [{"score": trace.score, "feedback": trace.feedback} for trace in traces]
        return {"grades": grades, "metric": accuracy_axis(traces, self._grader.info).value}

    async def trace(self, row, text):
        prediction = self._prediction(text)
        result = None if prediction is None else {"prediction": prediction}
        grade = await self._grader.grade(Outcome(result=result), row)
        return Trace(result=result, row=row.id, inputs=row.inputs, target=row.target, usd=None, **vars(grade))

    def _handler(self, answer):
        async def handle(request):
            try:
                return web.json_response(await answer(await request.json()))
            except (HarnessError, KeyError, TypeError, ValueError) as error:
                message = f"{type(error).__name__}: {error}"
            except (MomhaError, OSError) as error:
                message = str(error)
                if not self.fault.done():
                    self.fault.set_result(error)
            return web.json_response({"error": {"message": message, "type": "invalid_request_error"}}, status=400)

        return handle

    async def _chat(self, body):
        role, _, example = body["model"].partition(".")
        request = _request(body, role, self._caps[role])
        self._check_budget(0)
        self._repeats[asked := request.model_dump_json()] += 1
        reply = await self._gateway.chat(request, Caller("peer", role, sample=str(self._repeats[asked])))
        self._check_budget(reply.tokens)
        self.tokens[role] += reply.tokens
        self.calls[role] += 1
        self.by_example[example] += reply.tokens
        print(json.dumps({"request": request.as_json(), "reply": reply.model_dump()}), file=self._log, flush=True)
        return _completion(body["model"], reply)

    def _check_budget(self, tokens):
        """The reply that would pass the budget is withheld and not counted, and so is every later one."""
        self.exhausted |= sum(self.tokens.values()) + tokens > self._budget
        if self.exhausted:
            raise HarnessError("request", "the search's budget is spent")

    async def _embed(self, body):
        embedding = await self._gateway.embed(body["input"], Caller("peer"))
        self.embedding_tokens += embedding.tokens
        return {"data": [{"index": at, "embedding": vector} for at, vector in enumerate(embedding.vectors)]}

    async def _score(self, body):
        return await self.scores(body["rows"], body["predictions"])

    async def _state(self, _):
        return {"exhausted": self.exhausted}


def _request(body, role, cap):
    return Request(
        model=role,
        messages=[Message(role=message["role"], content=message["content"]) for message in body["messages"]],
        max_tokens=cap,
        temperature=0 if role == "target" else body.get("temperature", 1),  # 1 is the format's default.
        choices=body.get("choices"),
        schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
    )


def _completion(model, reply):
    message = {"role": "assistant", "content": reply.text}
    choice = {"index": 0, "message": message, "finish_reason": "length" if reply.truncated else "stop"}
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    about = {"id": "metered", "object": "chat.completion", "created": 0, "model": model}
    return {**about, "choices": [choice], "usage": usage | {"total_tokens": reply.tokens}}
