"""What a worker may say. Every line is untrusted, so it is JSON of a fixed shape and bounded size."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from momha.base.errors import HarnessError

LONGEST_LINE = 16 * 2**20


class Started(BaseModel):
    kind: Literal["started"]
    pid: int = Field(gt=1, lt=2**31)


class Ask(BaseModel):
    kind: Literal["chat"]
    requests: list[Any]


class Embed(BaseModel):
    kind: Literal["embed"]
    texts: list[str]


class Use(BaseModel):
    kind: Literal["tool"]
    name: str
    arguments: dict[str, Any]
    train_row: int | None = Field(default=None, ge=0)


class Note(BaseModel):
    kind: Literal["note"]
    facts: dict[str, Any]


class Print(BaseModel):
    kind: Literal["print"]
    text: str


class Done(BaseModel):
    kind: Literal["done"]
    result: dict[str, Any]


class Failed(BaseModel):
    kind: Literal["failed"]
    cause: Literal["exception", "memory", "interface", "request", "context", "refused", "tool", "absent", "unconfined"]
    message: str


Said = Started | Ask | Embed | Use | Note | Print | Done | Failed
_SAID: TypeAdapter[Said] = TypeAdapter(Annotated[Said, Field(discriminator="kind")])


def decode(line: bytes) -> Said:
    try:
        return _SAID.validate_json(line)
    except ValidationError:
        raise HarnessError("crash", "the harness sent something that is not a message") from None
