"""Origin checks for the URLs that may be sent a secret."""

import httpx

from silobuzz.common.errors import OperatorError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def get_base_url(server_url: str) -> str:
    """Validate `server_url`, and return it without a trailing slash."""
    if _parse_origin(server_url) is None:
        raise OperatorError("SILO_SERVER_URL must be an https address, or an http one on loopback.")
    return server_url.rstrip("/")


def is_same_origin(server_url: str, endpoint: str) -> bool:
    origin = _parse_origin(endpoint)
    return origin is not None and origin == _parse_origin(server_url)


def _parse_origin(url: str) -> tuple[str, str, int | None] | None:
    """Return the scheme, host and port of `url`, parsed as the HTTP client parses them."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL, UnicodeError:
        return None
    # A browser reads the backslash in `https://evil\@good` as the end of the host.
    if parsed.userinfo or not 0 <= (parsed.port or 0) < 2**16:
        return None
    if parsed.host in _LOOPBACK and parsed.scheme in ("http", "https"):
        return parsed.scheme, _LOOPBACK[0], parsed.port
    return ("https", parsed.host, parsed.port) if parsed.scheme == "https" and parsed.host else None
