"""Reading an HTTP error: what it means, and whether waiting can help."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

from momha.models.providers.quoting import Sent
from momha.models.transport import Response

# The fields of an error in which servers put a code, a text or a further error. Others may hold the request.
_CODES = ("code", "type", "error_code", "error_type", "status")
_NESTED = ("error", "errors", "message", "msg", "detail", "details", "innererror", "metadata", "raw")
_DEEPEST = 8
_LONGEST_TEXT = 20_000

_OUT_OF_CREDIT = (
    r"insufficient_quota|credit.balance.(is.)?(too.low|exhausted)|billing_(error|hard_limit|not_active)"
    r"|(spend|usage)_limit_(exceeded|reached)|API usage limits"
)
_TOO_LONG = (
    r"context.(length|window|size|limit)|(prompt|input|request|message|string|text|content)s?.(is |was |are )?too.long"
    r"|too many tokens|max_\w*tokens\W.{0,40}(too large|maximum)"
)
_FILTERED = r"content.filter|content_policy|content management policy|invalid_prompt"
_ACCOUNT = r"quota|budget|credit|billing|(rate|usage|spend\w*|daily|monthly).limit"
_MALFORMED = r"invalid.(request|argument)|bad.?request|validation|unsupported"


class Complaint:
    """What a server's error says of the body that was `sent`.

    Its status, codes and `param` are read first. Its message counts only where it does not quote the request.
    """

    def __init__(self, response: Response, sent: Mapping[str, Any]) -> None:
        self.response, self._status, self._body = response, response.status, sent
        fields = list(_fields("message", response.text, _DEEPEST))
        self._codes = " ".join(text for name, text in fields if name in _CODES)
        self._parameters = " ".join(text for name, text in fields if name == "param")
        self._messages = [text[:_LONGEST_TEXT] for name, text in fields if name in _NESTED]

    @cached_property
    def is_out_of_credit(self) -> bool:
        return self._status == 402 or self.says(_OUT_OF_CREDIT)

    @property
    def is_bad_request(self) -> bool:
        return self._status in (400, 422) and not self.is_out_of_credit

    @property
    def is_too_long(self) -> bool:
        return self.is_bad_request and self.says(_TOO_LONG) and not self._has_code(_ACCOUNT)

    @property
    def is_too_large(self) -> bool:
        """Some servers also send a 413 for a request over the account's tokens a minute."""
        return self._status == 413 and not self.says(_ACCOUNT)

    @property
    def is_filtered(self) -> bool:
        return self._status == 400 and self.says(_FILTERED)

    @property
    def may_pass(self) -> bool:
        """As the providers' SDKs decide it, except that they also retry a spent quota."""
        if self.is_out_of_credit:
            return False
        if (said := self.response.headers.get("x-should-retry")) in ("true", "false"):
            return said == "true"
        return self._status in (408, 409, 429) or self._status >= 500

    @property
    def may_concern_one_request(self) -> bool:
        """Moderation, firewalls and quotas refuse some calls with a 403. `permission_error` is about the key."""
        is_about_key = self._status == 403 and self.says("permission_error")
        return self._status in (400, 403, 413, 422) and not self.is_out_of_credit and not is_about_key

    @property
    def blames_request(self) -> bool:
        """Whether it plainly calls the request malformed, or names a part of it that a harness writes."""
        if not self.is_bad_request or self.says(_ACCOUNT):
            return False
        parts = r"\b(messages?|roles?|tools?|schema|input)(\b|_)"
        return bool(self._parameters) or self._has_code(_MALFORMED) or self.mentions(parts)

    def names(self, parameter: str) -> bool:
        """Whether it is about the parameter that this pattern matches."""
        if self._parameters:
            return bool(re.search(parameter, self._parameters, re.I))
        return self.mentions(parameter)

    def may_quote(self, pattern: str) -> bool:
        """Whether only its message could match, and the request has such words too."""
        return not self._parameters and self._sent.has(pattern)

    def mentions(self, name: str) -> bool:
        """As `says`, for a part of the request. Servers put its name in quotes, so one word is no quotation."""
        return self.says(name, fewest_quoted=2)

    def says(self, pattern: str, fewest_quoted: int = 1) -> bool:
        """Whether a code matches, or the server's own words do."""
        matches = (found for message in self._messages for found in re.finditer(pattern, message, re.I))
        return self._has_code(pattern) or not all(self._sent.is_quoted(found, fewest_quoted) for found in matches)

    def _has_code(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._codes, re.I))

    @cached_property
    def _sent(self) -> Sent:
        return Sent(self._body)


def _fields(name: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
    """Each text in an error, with the name of its field. Routers pass on another server's error as a JSON string."""
    if not depth:
        return
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _fields(name, item, depth - 1)
    elif isinstance(value, dict):
        for field in (*_CODES, "param", *_NESTED):
            yield from _fields(field, value.get(field), depth - 1)
        if isinstance(place := value.get("loc"), list):  # As FastAPI names a parameter.
            yield "param", ".".join(map(str, place))


def retry_after(response: Response) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(response.headers[name]) * unit) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        until, now = (parsedate_tz(response.headers.get(name)) for name in ("retry-after", "date"))
        if until:  # By the server's own clock if it tells it: ours may be hours off.
            return max(0.0, mktime_tz(until) - (mktime_tz(now) if now else time.time()))
    return None
