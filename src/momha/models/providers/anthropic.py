"""Anthropic's Messages API. It gives no log-probabilities, so replies have no confidence."""

import os
from contextlib import suppress
from typing import Any

import anthropic
import httpx2

from momha.models import constraints
from momha.models.calls import Message, Reply, Request, ToolCall, TransientError
from momha.models.config import Model
from momha.models.providers.hosted import Body, Hosted

_OFFICIAL_URL = "https://api.anthropic.com"


class Anthropic(Hosted):
    optional = {
        "output_config": r"output.config|output.format|structured output|schema",
        "temperature": r"temperature",
        "stop_sequences": r"stop.sequence",
    }
    constraint_parameter = "output_config"

    def __init__(self, model: Model) -> None:
        url = model.base_url or os.environ.get("ANTHROPIC_BASE_URL") or _OFFICIAL_URL
        super().__init__(model, url, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
        if not self.key:
            raise self.missing_key()
        self._client = anthropic.AsyncAnthropic(
            api_key=None if self.is_token else self.key,
            auth_token=self.key if self.is_token else None,
            base_url=url.rstrip("/").removesuffix("/v1"),
            **self.sdk_options(),
        )

    def body(self, request: Request) -> Body:
        body: Body = {
            "model": self.model.served_name,
            "max_tokens": request.max_tokens,
            "temperature": min(request.temperature, 1),
            "messages": [_turn(message) for message in request.messages if message.role != "system"],
        }
        if system := [message.content for message in request.messages if message.role == "system"]:
            body["system"] = "\n\n".join(system)
        if request.stop:
            body["stop_sequences"] = request.stop
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        if (schema := constraints.native_schema(request)) is not None:
            if not request.choices:  # If it cannot be made to fit, the server says so and words take over.
                with suppress(ValueError, AssertionError, TypeError, AttributeError):
                    schema = anthropic.transform_schema(schema)
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    async def post(self, body: Body) -> httpx2.Response:
        try:
            return await self._client.post("/v1/messages", body=body, cast_to=httpx2.Response)
        except anthropic.APIStatusError as error:
            return error.response
        except anthropic.APIConnectionError as error:
            raise TransientError(f"no reply from {self.model.base_url}: {error.__cause__!r}") from None

    def parse(self, request: Request, answer: Body) -> Reply:
        blocks, usage = answer["content"], answer.get("usage") or {}
        cached = usage.get("cache_read_input_tokens") or 0
        fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            truncated=answer.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"),
            filtered=answer.get("stop_reason") == "refusal",
            tool_calls=[
                ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
            input_tokens=fresh + cached,
            cached_input_tokens=cached,
            output_tokens=usage.get("output_tokens") or 0,
        )

    async def close(self) -> None:
        await self._client.close()


def _turn(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        return {"role": "user", "content": [result]}
    if not message.tool_calls:  # The API refuses a blank turn, which a blank cell would make.
        return {"role": message.role, "content": message.content if message.content.strip() else "(empty)"}
    said = [{"type": "text", "text": message.content}] if message.content.strip() else []
    used = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
    return {"role": message.role, "content": [*said, *used]}


connect = Anthropic
