"""Anthropic's Messages API. It gives no log-probabilities, so replies have no confidence."""

import asyncio
import os
from contextlib import suppress
from importlib import import_module
from typing import Any

from momha.models import constraints
from momha.models.calls import Message, Reply, Request, ToolCall
from momha.models.config import Model
from momha.models.providers.hosted import Body, Hosted, not_blank
from momha.models.providers.prefixes import Cut, Turn, marked
from momha.models.transport import require

_OFFICIAL_URL = "https://api.anthropic.com"
_API_VERSION = "2026-10-21"


class Anthropic(Hosted):
    optional = {
        "output_config": r"output.config|output.format|structured output|schema",
        "temperature": r"temperature",
        "stop_sequences": r"stop.sequence",
    }
    constraint_parameter = "output_config"
    chat_path = "/v1/messages"

    def __init__(self, model: Model) -> None:
        url = model.base_url or os.environ.get("ANTHROPIC_BASE_URL") or _OFFICIAL_URL
        super().__init__(model, url, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
        if not self.key:
            raise self.missing_key()
        require("anthropic")
        usual = {"Authorization": f"Bearer {self.key}", "anthropic-version": _API_VERSION}
        self.reach(url.rstrip("/").removesuffix("/v1"), usual, "ANTHROPIC_CUSTOM_HEADERS")

    async def complete(self, request: Request, seed: int) -> Reply:
        if request.json_schema is not None:  # Only a schema needs the SDK, whose import would stall every example.
            await asyncio.to_thread(import_module, "anthropic")
        return await super().complete(request, seed)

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
                import anthropic

                with suppress(ValueError, AssertionError, TypeError, AttributeError):
                    schema = anthropic.transform_schema(schema)
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def turns(self, body: Body) -> list[Turn]:
        return [{"content": body.get("system", "")}, *body["messages"]]

    def with_marks(self, body: Body, marks: list[Cut]) -> Body:
        if not marks:
            return body
        system, *messages = marked(self.turns(body), marks, {"cache_control": {"type": "ephemeral"}})
        return body | {"messages": messages} | ({"system": system["content"]} if "system" in body else {})

    def parse(self, request: Request, answer: Body) -> Reply:
        blocks, usage = answer["content"] or [], answer.get("usage") or {}
        if answer.get("stop_reason") == "schema_enforcement_failed":  # The API says to discard such a reply.
            blocks = []
        read, written = (usage.get(f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            truncated=answer.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"),
            filtered=answer.get("stop_reason") == "refusal",
            tool_calls=[
                ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
            input_tokens=(usage.get("input_tokens") or 0) + read + written,
            cached_input_tokens=read,
            cache_write_tokens=written,
            output_tokens=usage.get("output_tokens") or 0,
        ).with_usage(request, "".join(block.get("thinking") or "" for block in blocks))


def _turn(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        return {"role": "user", "content": [result]}
    if not message.tool_calls:
        return {"role": message.role, "content": not_blank(message.content)}
    said = [{"type": "text", "text": message.content}] if message.content.strip() else []
    used = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
    return {"role": message.role, "content": [*said, *used]}


connect = Anthropic
