"""A request and its reply, in the same form for every provider."""

import json
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from momha.base.errors import StoppedError
from momha.models.config import Model

_Text = Annotated[str, Field(min_length=1)]
# Covers the chat template, and the text that providers add for a schema or tools.
_TEMPLATE_TOKENS = 64
_MESSAGE_TOKENS = 8
_STRUCTURE_TOKENS = 600
ASKED_AGAIN = "\n[asked again]\n"  # In `Reply.raw`, between a reply that broke its constraint and the next.
SPECIAL_TOKENS = 8  # More than an embedding model adds to a text.


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)


class ToolCall(_Strict):
    id: str
    name: str
    arguments: dict[str, Any]


class Tool(_Strict):
    name: str = Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}


class Message(_Strict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    tool_call_id: str | None = None


class Request(_Strict):
    messages: list[Message] = Field(min_length=1)
    model: str | None = None
    max_tokens: PositiveInt | None = None
    temperature: float = Field(default=0.0, ge=0, le=2)
    stop: Annotated[list[_Text], Field(max_length=4)] | None = None
    choices: Annotated[list[_Text], Field(min_length=1)] | None = None
    json_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    tools: list[Tool] | None = None

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if not any(message.role == "user" for message in self.messages):
            raise ValueError("messages need at least one with the role 'user'")
        if sum(option is not None for option in (self.choices, self.json_schema, self.tools)) > 1:
            raise ValueError("use only one of choices, schema and tools")
        return self

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def prompt_bytes(self) -> int:
        return len(json.dumps(self.as_json(), ensure_ascii=False).encode())

    def most_input_tokens(self) -> int:
        """An upper bound: no tokenizer makes more tokens than there are bytes."""
        hidden = _STRUCTURE_TOKENS if self.choices or self.json_schema or self.tools else 0
        return self.prompt_bytes() + _TEMPLATE_TOKENS + _MESSAGE_TOKENS * len(self.messages) + hidden


# What shows whether a model answers at all.
PLAINEST_REQUEST = Request(messages=[Message(role="user", content="Say OK.")], max_tokens=16)
PLAINEST_TEXT = "OK"


class Reply(BaseModel):
    text: str
    truncated: bool = False
    confidence: float | None = None
    tool_calls: list[ToolCall] = Field(default_factory=list)
    raw: str | None = None  # What the model wrote, where `text` is a tidied form of it.
    filtered: bool = False
    rejected: list[str] = Field(default_factory=list)  # Parameters that had to be left out or lowered.
    input_tokens: int = 0  # With the next two: those read from the provider's cache, and those written to it.
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    usage_estimated: bool = False
    cached: bool = False
    served_by: str = ""  # A hash of the name that the server gave for the model.
    fingerprint: str = ""  # A hash of the server's `system_fingerprint`, or of a local model's weights.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def with_usage(self, request: Request, reasoning: str = "") -> Self:
        """With each count that the server left out estimated, at about four bytes a token."""
        estimate = {}
        if self.input_tokens <= 0:
            estimate["input_tokens"] = request.prompt_bytes() // 4 + 1
        if self.output_tokens <= 0:
            written = reasoning + self.text + "".join(call.model_dump_json() for call in self.tool_calls)
            tokens = len(written.encode(errors="replace")) // 4 + 1
            cap = request.max_tokens or tokens
            estimate["output_tokens"] = cap if self.truncated else min(tokens, cap)
        return self.model_copy(update={**estimate, "usage_estimated": True}) if estimate else self


class Embedding(BaseModel):
    """Unit vectors in the texts' order. `tokens` and `usd` cover every text, cached or not."""

    vectors: list[list[float]]
    tokens: int
    usd: float | None


class RawVectors(NamedTuple):
    values: list[list[float]]
    tokens: list[int]  # Of each text, whatever was sent with it.
    billed_tokens: int  # 0 if the provider does not say.


class Usage(Protocol):
    """What the ledger needs to know of an answer."""

    input_tokens: int
    cached_input_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usage_estimated: bool


class TransientError(Exception):
    """A fault that may pass; the gateway retries."""

    def __init__(
        self,
        message: str,
        retry_after: float | None = None,
        billed: Usage | None = None,
        status: int | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.billed = billed  # The usage that the failed attempt reported.
        self.status = status  # Of an HTTP error.
        self.maybe_billed = maybe_billed  # The server may have done the work, though no usage came back.


class RefusedError(StoppedError):
    """A refusal of no known kind. Either this request or the whole service may be at fault."""

    def __init__(self, message: str, blames_request: bool = False) -> None:
        super().__init__(message)
        self.blames_request = blames_request  # The server says that the request is malformed.


class ServerFailedError(StoppedError):
    """The server keeps failing on a call. It may be down, or fail only on this request."""


class Provider(Protocol):
    """One way to reach a model. Building it checks the set-up and makes no paid call."""

    model: Model  # With defaults and the environment's settings filled in.
    identity: object  # All that decides the replies, for cache keys.

    async def complete(self, request: Request, seed: int) -> Reply: ...

    async def close(self) -> None: ...


class Embedder(Protocol):
    """As a Provider, for an embedding model."""

    model: Model
    identity: object

    def most_tokens(self, text: str) -> int: ...

    async def embed(self, texts: list[str]) -> RawVectors: ...

    async def close(self) -> None: ...


@runtime_checkable
class Local(Protocol):
    """A provider or embedder that runs here, so that no call is needed to see whether its model has changed."""

    weights: str  # A hash of their contents.


class Elsewhere(Protocol):
    """Other machines that can run an embedded model. Each method gives a stand-in for the one that is here."""

    def provider(self, here: Provider) -> Provider: ...

    def embedder(self, here: Embedder) -> Embedder: ...
