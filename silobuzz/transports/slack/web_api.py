"""A client for Slack's Web API. No error message contains the token or a message's text."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping

import httpx
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.network import build_client_options
from silobuzz.transports.retries import retry_call
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string
from silobuzz.transports.slack.rate_limits import RateLimiter

_RETRY_AFTER_SECONDS_DEFAULT = 30
_RETRY_AFTER_SECONDS_MAX = 3600
_IDENTIFIER = re.compile(r"[\w.:,]{1,200}", re.ASCII)
_TOKEN = re.compile(r"[!-~]+")
_TOKEN_ERRORS = frozenset(
    {
        *("not_authed", "invalid_auth", "account_inactive", "token_revoked", "token_expired"),
        *("user_removed_from_team", "team_disabled", "not_allowed_token_type"),
    }
)
_TRANSIENT_ERRORS = frozenset(
    {
        *("internal_error", "fatal_error", "service_unavailable", "request_timeout"),
        *("team_added_to_org", "org_login_required", "fetch_members_failed"),
    }
)


class SlackError(Exception):
    """Slack refused a call, and would refuse the same call again."""

    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method} ({code}).")
        self.code = code


class RateLimited(Outage):
    """The call had no effect, and may be repeated after `retry_after_seconds`."""


class WebApi:
    """Each call raises `SlackError`, `Outage`, or `OperatorError` for a token or a scope."""

    def __init__(
        self, client: httpx.AsyncClient, token: str, timeout_seconds: float, window_seconds: float
    ) -> None:
        self._client = client
        self._token = token
        self._timeout_seconds = timeout_seconds
        self._window_seconds = window_seconds
        self._rate_limiters: dict[str, RateLimiter] = {}
        self.scopes: frozenset[str] | None = None
        """The token's scopes, if a response has listed them."""

    def with_token(self, token: str) -> WebApi:
        """Return a client for another token that shares this one's connections."""
        return WebApi(self._client, token, self._timeout_seconds, self._window_seconds)

    async def call_method(
        self, method: str, *, background: bool = False, **arguments: object
    ) -> JsonObject:
        """Call an idempotent `method`. Wait for its rate limit, and retry a transient failure."""
        if method not in self._rate_limiters:
            self._rate_limiters[method] = RateLimiter(method, self._window_seconds)
        rate_limiter = self._rate_limiters[method]

        async def call_within_limit() -> JsonObject:
            while True:
                await rate_limiter.acquire_slot(background=background)
                try:
                    return await self.call_once(method, **arguments)
                except RateLimited as limited:
                    rate_limiter.pause_calls(limited.retry_after_seconds)

        return await retry_call(call_within_limit, Outage)

    async def call_once(self, method: str, **arguments: object) -> JsonObject:
        """Send one request. After an `Outage` other than `RateLimited` it may have been applied."""
        if not _TOKEN.fullmatch(self._token):
            raise _build_token_error(method, "it is empty or has invalid characters")
        form = {
            name: value if isinstance(value, str) else to_json(value).decode()
            for name, value in arguments.items()
            if value is not None
        }
        try:
            with trio.fail_after(self._timeout_seconds):
                response = await self._client.post(
                    method, data=form, headers={"Authorization": f"Bearer {self._token}"}
                )
        except (httpx.HTTPError, trio.TooSlowError) as error:
            cause = "timeout" if isinstance(error, trio.TooSlowError) else type(error).__name__
            raise Outage(f"Cannot reach Slack at {self._client.base_url.host} ({cause}).") from None
        if scopes := response.headers.get("x-oauth-scopes"):
            self.scopes = frozenset(scope.strip() for scope in scopes.split(","))
        return _parse_response(method, response)

    async def fetch_page(
        self, method: str, key: str, cursor: str, *, background: bool = False, **arguments: object
    ) -> tuple[JsonObject, str]:
        """Return a response that has the list `key`, and the next cursor or `""`."""
        page = await self.call_method(
            method, background=background, cursor=cursor or None, **arguments
        )
        next_cursor = get_string(get_object(page, "response_metadata"), "next_cursor")
        # Callers infer departures and deletions from absence, so a partial list is a failure.
        is_truncated = page.get("has_more") and not next_cursor
        if not isinstance(page.get(key), list) or is_truncated:
            raise Outage(f"Slack's response to {method} has no complete {key!r} list.")
        return page, next_cursor

    async def fetch_list[T](
        self,
        method: str,
        key: str,
        item_type: type[T],
        *,
        background: bool = False,
        **arguments: object,
    ) -> list[T]:
        """Return the items of the list `key` on every page."""
        items: list[T] = []
        cursor = ""
        while True:
            page, cursor = await self.fetch_page(
                method, key, cursor, background=background, **arguments
            )
            items += (item for item in page[key] if isinstance(item, item_type))
            if not cursor:
                return items


@contextlib.asynccontextmanager
async def open_web_api(
    api_url: str, token: str, *, timeout_seconds: float = 10, window_seconds: float = 60
) -> AsyncIterator[WebApi]:
    options = build_client_options(api_url, proxied=False)  # The socket has no proxy either.
    async with httpx.AsyncClient(base_url=api_url, timeout=None, **options) as client:
        yield WebApi(client, token, timeout_seconds, window_seconds)


def _parse_response(method: str, response: httpx.Response) -> JsonObject:
    body = None
    with contextlib.suppress(ValueError):
        body = from_json(response.content)
    code = _get_identifier(body, "error") if isinstance(body, dict) else ""
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or code == "ratelimited":
        raise RateLimited(
            f"Slack's rate limit for {method} was reached.",
            retry_after_seconds=_parse_retry_after(response.headers),
        )
    if code in _TOKEN_ERRORS:
        raise _build_token_error(method, code)
    if response.is_server_error or not isinstance(body, dict) or "ok" not in body:
        raise Outage(f"Slack answered {method} with HTTP {response.status_code} and no result.")
    if body["ok"] is True:
        return body
    if code == "missing_scope":
        raise OperatorError(
            f"The Slack app lacks the scope {_get_identifier(body, 'needed')}, which {method}"
            " needs. Add it in the app's settings, and reinstall the app."
        )
    if code in _TRANSIENT_ERRORS:
        raise Outage(f"Slack could not complete {method} ({code}).")
    raise SlackError(method, code)


def _get_identifier(body: JsonObject, key: str) -> str:
    """Return the field `key` if it is safe to log."""
    return value if _IDENTIFIER.fullmatch(value := get_string(body, key)) else "unknown"


def _parse_retry_after(headers: Mapping[str, str]) -> int:
    try:
        return min(max(int(headers.get("retry-after", "")), 1), _RETRY_AFTER_SECONDS_MAX)
    except ValueError:
        return _RETRY_AFTER_SECONDS_DEFAULT


def _build_token_error(method: str, cause: str) -> OperatorError:
    if method.startswith("apps."):
        remedy = "Generate an app-level token (xapp-…) with the scope connections:write."
        return OperatorError(f"Slack refuses SLACK_APP_TOKEN ({cause}). {remedy}")
    remedy = "Install the app in the workspace, and copy its bot token (xoxb-…)."
    return OperatorError(f"Slack refuses SLACK_BOT_TOKEN ({cause}). {remedy}")
