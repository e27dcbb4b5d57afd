"""What all hosted providers share: keys, rejected parameters, prompt caching and who owns an error."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.base.storage import digest
from momha.base.text import one_line
from momha.models import constraints
from momha.models.calls import RefusedError, Reply, Request, ServerFailedError, TransientError
from momha.models.config import Model
from momha.models.providers import faults
from momha.models.providers.faults import Complaint
from momha.models.providers.prefixes import Cut, Prefixes, Turn
from momha.models.transport import Response, Transport, check_header_value

Body = dict[str, Any]
_Rejections = set[tuple[str, str]]  # Parameters, each with the value that was refused.

# Room for a reasoning model to think before it answers.
_REPLY_TOKENS = 2048
_LEAST_REPLY_TOKENS = 128
_LONGEST_RETRY_AFTER = 120
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Any other header may choose the model, even one such as a router's `virtual-key`.
_CREDENTIAL = re.compile(
    r"(^|[-_])(auth|authorization|cookie|token|secret|password|(api|subscription|access)[-_]?key)$"
)


class Hosted(ABC):
    # Each parameter that a call can do without, and the words by which servers name it in an error.
    optional: dict[str, str]
    constraint_parameter: str
    chat_path: str
    transport: Transport

    def __init__(self, model: Model, base_url: str, key_variable: str, token_variable: str = "") -> None:
        """`token_variable` names a bearer token, which serves when there is no key."""
        filled = {"base_url": base_url, "reply_tokens": model.reply_tokens or _REPLY_TOKENS}
        self.model = Model(**{**model.model_dump(), **filled})
        self.identity: object = [model.name, self.model.base_url, model.extra_body]
        self.key_variable = model.api_key_env or key_variable
        key, token = (os.environ.get(name, "").strip() for name in (self.key_variable, token_variable))
        self.key, self.is_token = key or token, bool(token and not key)
        check_header_value(token_variable if self.is_token else self.key_variable, self.key)
        self.headers = model.header_values()
        self._rejected: _Rejections = set()
        # Whoever sets up the provider's cache in `extra_body` is left to it.
        self._prefixes = None if {"cache_control", "prompt_cache_options"} & set(model.extra_body) else Prefixes()

    def missing_key(self) -> InputError:
        return InputError(f"{self.model.name} needs a key. Set the variable {self.key_variable}.")

    def reach(self, root: str, usual: Mapping[str, str], headers_variable: str, chosen: Mapping[str, str] = {}) -> None:
        """Set up the transport, and complete the identity with all else that may choose the model.

        The user's headers win over the variable's, and those over the usual ones. `chosen` is the user's further
        settings, such as an account.
        """
        lines = (line.partition(":") for line in os.environ.get(headers_variable, "").split("\n"))
        self.headers = {name.strip(): value.strip() for name, colon, value in lines if colon} | self.headers
        headers = {name.lower(): value for given in (usual, self.headers) for name, value in given.items()}
        for name, value in (*usual.items(), *self.headers.items()):
            if not _HEADER_NAME.fullmatch(name):
                raise InputError(f"{name!r} cannot be the name of an HTTP header.")
            check_header_value(name, value)
        self.transport = Transport(root, headers, self.model.timeout)
        own = {name.lower(): value for given in (chosen, self.headers) for name, value in given.items()}
        if routing := sorted(item for item in own.items() if not _CREDENTIAL.search(item[0])):
            self.identity = [self.identity, digest(routing)]

    @abstractmethod
    def body(self, request: Request) -> Body: ...

    @abstractmethod
    def parse(self, request: Request, answer: Body) -> Reply: ...

    @abstractmethod
    def turns(self, body: Body) -> list[Turn]:
        """The prompt in the order in which the provider reads it; nothing if its cache takes no marks."""

    @abstractmethod
    def with_marks(self, body: Body, marks: list[Cut]) -> Body:
        """The body that asks for these prefixes to be cached, and no others. `body` itself if it does."""

    def adapt(self, body: Body, complaint: Complaint) -> bool:
        """A chance to change later bodies after a 400. True means: send again."""
        return False

    async def complete(self, request: Request, seed: int) -> Reply:
        cap_is_ours = request.max_tokens == self.model.reply_tokens
        lowered: set[str] = set()
        suspected: _Rejections = set()
        repeated = False
        while True:
            body, left_out = self._accepted_body(request, self._rejected | suspected)
            response = await self._post_chat(sent := {**body, **self.model.extra_body})
            if response.ok:
                self._rejected |= suspected  # Only now is it known that they were what the server refused.
                return self._read(request, response, sent, sorted(left_out | lowered))
            complaint = Complaint(response, sent)
            if complaint.is_filtered:
                return Reply(text="", filtered=True).with_usage(request)
            if complaint.is_too_long:
                if not cap_is_ours or (request.max_tokens or 0) <= _LEAST_REPLY_TOKENS:
                    raise self._fault(complaint)
                # It may be the default cap, and not the harness's prompt, that the model has no room for.
                request = request.model_copy(update={"max_tokens": (request.max_tokens or 0) // 2})
                lowered = {"max_tokens"}
            elif response.status not in (400, 403, 422):
                raise self._fault(complaint)
            elif named := next((n for n in self.optional if n in body and complaint.names(self.optional[n])), None):
                if repeated or not complaint.may_quote(self.optional[named]):
                    suspected.add(self._mark(request, named, body[named]))
                repeated = True  # A passing error that quotes one word of the prompt must not cost a parameter.
            elif not self.adapt(body, complaint):
                raise self._fault(complaint)

    async def close(self) -> None:
        await self.transport.close()

    async def _post_chat(self, body: Body) -> Response:
        prefixes = self._prefixes
        if not prefixes or not (turns := self.turns(body)):
            return await self.transport.post(self.chat_path, body)
        plan, answered = prefixes.plan([body.get("tools"), body.get(self.constraint_parameter)], turns), False
        try:
            hinted = self.with_marks(body, plan.marks)
            response = await self.transport.post(self.chat_path, hinted)
            answered = response.ok
        finally:
            prefixes.finish(plan, answered)
        if hinted is not body and Complaint(response, hinted).is_bad_request:  # Servers refuse marks in any words.
            response = await self.transport.post(self.chat_path, body)
            if response.ok:
                self._prefixes = None
        return response

    def _mark(self, request: Request, parameter: str, value: object) -> tuple[str, str]:
        """One refused schema or temperature says nothing about another, but all choices are alike."""
        alike = request.choices and parameter == self.constraint_parameter
        return parameter, "choices" if alike else json.dumps(value)

    def _accepted_body(self, request: Request, rejected: _Rejections) -> tuple[Body, set[str]]:
        """The body, and the parameters left out of it."""
        body = self.body(request)
        if not rejected:
            return body, set()
        refused = {name for name in self.optional if self._mark(request, name, body.get(name)) in rejected}
        if self.constraint_parameter in refused:
            body = self.body(constraints.in_words(request))
        return {name: value for name, value in body.items() if name not in refused}, refused

    def _read(self, request: Request, response: Response, sent: Body, rejected: list[str]) -> Reply:
        try:
            reply = self.parse(request, answer := json.loads(response.text))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._unreadable(Complaint(response, sent), "is not a completion") from None
        # As hashes, since a router may name the model by the value of a header.
        if name := answer.get("model"):
            reply.served_by = digest(name)[:8]
        if fingerprint := answer.get("system_fingerprint"):
            reply.fingerprint = digest(fingerprint)[:8]
        # A server that rejects `stop` runs past it.
        for stop in request.stop or ():
            reply.text = reply.text.partition(stop)[0]
        reply.text = reply.text.encode(errors="replace").decode()
        reply.rejected = rejected
        return reply

    def _unreadable(self, complaint: Complaint, lack: str) -> Exception:
        if complaint.is_out_of_credit:  # Some routers send their errors with status 200.
            return self._fault(complaint)
        return TransientError(f"the server's reply {lack}: {self._quote(complaint.response)}", maybe_billed=True)

    def _fault(self, complaint: Complaint) -> Exception:
        response, status = complaint.response, complaint.response.status
        said = f"HTTP {status}: {self._quote(response)}"
        refusal = f"{self.model.name} at {self.model.base_url} refused the call."
        if status == 401 and not self.key and not self.headers:
            return self.missing_key()
        if complaint.is_too_long or complaint.is_too_large:
            return HarnessError("context", f"the request is too long for the model. {said}")
        if complaint.may_pass:
            wait = faults.retry_after(response)
            if wait is None or wait <= _LONGEST_RETRY_AFTER:
                return TransientError(said, wait, status=status)
            return StoppedError(f"{refusal} It asks for a wait of {wait:,.0f} s. {said}")
        if complaint.may_concern_one_request:
            return RefusedError(f"{refusal} {said}", complaint.blames_request)
        if status >= 500 and not complaint.is_out_of_credit:
            return ServerFailedError(f"{refusal} {said}")
        return StoppedError(f"{refusal} {said}")

    def _quote(self, response: Response) -> str:
        """Servers echo credentials in their errors, and errors reach traces and logs."""
        text = response.text
        for secret in filter(None, (self.key, *self.headers.values())):
            text = (
                re.sub(_however_escaped(secret.removeprefix("Bearer ")), "[hidden]", text) if len(secret) > 3 else text
            )
        return one_line(text, 400)


def _however_escaped(secret: str) -> str:
    """A pattern for it as JSON, JSON within JSON, or a URL may spell it."""

    def forms(char: str) -> str:
        return rf"(?:\\{{0,3}}{re.escape(char)}|(?i:\\{{1,2}}u{ord(char):04x}|%{ord(char):02x}))"

    return "".join(char if char.isalnum() else forms(char) for char in secret)


def not_blank(text: str) -> str:
    """The APIs refuse a blank text, which a blank cell would make."""
    return text if text.strip() else "(empty)"
