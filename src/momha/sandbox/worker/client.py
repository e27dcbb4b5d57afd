"""The `client` that a harness is given."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from momha.sandbox.worker.channel import Channel

Prompt = str | list[dict[str, Any]]
_EMBED_BATCH = 512


@dataclass(frozen=True)
class Reply:
    """`confidence` is the probability of the text, or None where the model gives none."""

    text: str
    truncated: bool
    confidence: float | None
    tool_calls: list[dict[str, Any]]
    output_tokens: int = 0


class CallError(RuntimeError):
    """The call failed: it was malformed, too long for the model, or refused."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Client:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._train_row: int | None = None  # The one being answered, in online learning.

    def chat(
        self,
        prompt_or_messages: Prompt,
        model: str | None = None,
        max_tokens: int | None = None,
        temperature: float = 0,
        stop: str | list[str] | None = None,
        choices: Iterable[str] | None = None,
        schema: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
    ) -> Reply:
        """Ask the model once. With `choices` the text is one of them; with `schema` it is JSON."""
        return self.chat_many([prompt_or_messages], model, max_tokens, temperature, stop, choices, schema, tools)[0]

    def chat_many(
        self,
        prompts: Iterable[Prompt],
        model: str | None = None,
        max_tokens: int | None = None,
        temperature: float = 0,
        stop: str | list[str] | None = None,
        choices: Iterable[str] | None = None,
        schema: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
    ) -> list[Reply]:
        """Ask several prompts at once, with the same options. Replies keep the prompts' order."""
        if isinstance(prompts, str) or isinstance(choices, str):
            raise TypeError("prompts and choices must be lists, not one string")
        options = {
            "model": model,
            "max_tokens": max_tokens,
            "temperature": temperature,
            "stop": [stop] if isinstance(stop, str) else stop,
            "choices": None if choices is None else _distinct(choices),
            "schema": schema,
            "tools": [tool.get("function", tool) for tool in tools] if tools else None,
        }
        answer = self._ask("chat", requests=[{"messages": _messages(prompt), **options} for prompt in prompts])
        return [Reply(**reply) for reply in answer["replies"]]

    def embed(self, texts: Iterable[str]) -> list[list[float]]:
        """A vector of unit length for each text. Its tokens count."""
        listed = list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
            raise TypeError("embed takes a list of strings")
        batches = (listed[at : at + _EMBED_BATCH] for at in range(0, len(listed), _EMBED_BATCH))
        return [vector for batch in batches for vector in self._ask("embed", texts=batch)["vectors"]]

    def tool(self, name: str, /, **arguments: Any) -> Any:
        """Run one of `config["tools"]`, outside the harness. Its error is raised here as a RuntimeError."""
        return self._ask("tool", name=name, arguments=arguments, train_row=self._train_row)["result"]

    def _ask(self, kind: str, **fields: Any) -> Any:
        self._channel.send(kind, **fields)
        answer = self._channel.receive()
        if "error" in answer:
            raise CallError(answer["kind"], answer["error"])
        return answer

    def note(self, **facts: Any) -> None:
        """Write facts into this example's trace."""
        self._channel.send("note", facts=facts)


def _messages(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def _distinct(choices: Iterable[str]) -> list[str]:
    return sorted(choices) if isinstance(choices, set | frozenset) else list(dict.fromkeys(choices))
