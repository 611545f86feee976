"""The checks and headers that protect a browser's session."""

import hmac

from starlette.datastructures import QueryParams
from starlette.requests import Request

from silobuzz.common.text import sanitize_text
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.web import read_body

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A Referer omits the sign-in token. With `no-referrer`, a form would send `Origin: null`.
    "Referrer-Policy": "strict-origin",
}


def derive_csrf_token(session_token: str) -> str:
    return hmac.new(session_token.encode(), b"csrf", "sha256").hexdigest()


def validate_csrf_token(form: QueryParams, expected_token: str) -> None:
    if not hmac.compare_digest(form.get("csrf_token", "").encode(), expected_token.encode()):
        message = "That form is from another session. Reload the page and try again."
        raise ApiError(ErrorCode.FORBIDDEN, message)


async def read_form(request: Request) -> QueryParams:
    """Return the URL-encoded body of a POST request, within the server's size and time limits."""
    body = await read_body(request) if request.method == "POST" else b""
    return sanitize_parameters(QueryParams(body))


def sanitize_parameters(parameters: QueryParams) -> QueryParams:
    return QueryParams([(name, sanitize_text(value)) for name, value in parameters.multi_items()])
