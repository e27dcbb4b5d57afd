"""Reading an HTTP error: what it means, and whether waiting can help."""

import math
import re
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from momha.models.transport import Response

_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|billing_(error|hard_limit|not_active)"
    r"|(spend|usage)_limit_(exceeded|reached)|API usage limits",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|too long|too many tokens|max_\w*tokens\W.{0,40}(too large|maximum)", re.I
)
_FILTERED = re.compile(r"content.filter|content_policy|content management policy|invalid_prompt", re.I)


def is_out_of_credit(response: Response) -> bool:
    return response.status == 402 or bool(_OUT_OF_CREDIT.search(response.text))


def is_bad_request(response: Response) -> bool:
    return response.status in (400, 422) and not is_out_of_credit(response)


def is_too_long(response: Response) -> bool:
    return is_bad_request(response) and bool(_TOO_LONG.search(response.text))


def is_filtered(response: Response) -> bool:
    return response.status == 400 and bool(_FILTERED.search(response.text))


def may_pass(response: Response) -> bool:
    """As the providers' SDKs decide it, except that they also retry a spent quota."""
    if is_out_of_credit(response):
        return False
    if (said := response.headers.get("x-should-retry")) in ("true", "false"):
        return said == "true"
    return response.status in (408, 409, 429) or response.status >= 500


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
