"""Who may use the server."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from momha.base.errors import InputError
from momha.models.transport import check_header_value

TOKEN_VARIABLE = "MOMHA_SERVE_TOKEN"


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def token_for(host: str, variable: str | None) -> str:
    """Empty if none is needed and none is set."""
    token = os.environ.get(variable or TOKEN_VARIABLE, "").strip()
    if not token and (variable or not is_loopback(host)):
        raise InputError(f"Serving on {host!r} needs a token. Put a long, random one in {variable or TOKEN_VARIABLE}.")
    check_header_value(variable or TOKEN_VARIABLE, token)
    return token


def admit(headers: Mapping[str, str], token: str, is_public: bool) -> None:
    """A web page can reach loopback. It cannot hide its origin, nor the name by which it came, nor know the token."""
    if "Origin" in headers:
        raise RefusalError(403, "origin_refused", "Web pages may not use this server.")
    if not token:
        if not is_loopback(_host_name(headers.get("Host", ""))):
            raise RefusalError(403, "host_refused", "Without a token, this server answers only as localhost.")
    elif not is_public:
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        if not (matches and scheme.lower() == "bearer"):
            raise RefusalError(401, "invalid_api_key", "Send the server's token, as 'Authorization: Bearer TOKEN'.")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
