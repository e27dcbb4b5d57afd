"""A command's answer on stdout, and its exit status."""

from typing import Protocol

from momha.base.text import plain

INTERRUPTED = 130


class Answer(Protocol):
    def model_dump_json(self, *, ensure_ascii: bool) -> str: ...

    def in_words(self) -> str: ...


def print_answer(answer: Answer, as_json: bool) -> None:
    print(answer.model_dump_json(ensure_ascii=True) if as_json else plain(answer.in_words()))
