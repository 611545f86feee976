"""A client of the running agent's JSON API, which authenticates with a token or a key.

The CLI imports this module, so it must not import trio, httpx or mcp.
"""

import contextlib
import http.client
import os
from collections.abc import Callable, Sequence
from typing import Self
from urllib.parse import urlsplit

import attrs

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.server.tool_catalog import Json, Tool
from silobuzz.settings import values, workspaces
from silobuzz.transports.buzz.http_auth import build_authorization
from silobuzz.transports.buzz.keys import Keys

DEFAULT_URL = "http://127.0.0.1:8767"
_TIMEOUT_SECONDS = 55
_RESPONSE_BYTES_MAX = 4 * 1024 * 1024


@attrs.frozen
class AgentClient:
    _url: str
    _credential: Keys | str = attrs.field(repr=False)
    """A key that signs each request, or a token from `silobuzz grant`."""
    _attestation: Sequence[str] | None = None

    @classmethod
    def from_environment(cls, url: str | None = None) -> Self:
        """`url` overrides `SILOBUZZ_URL`. Raises `OperatorError` for a missing or invalid value."""
        token = _parse_variable("SILOBUZZ_TOKEN", values.parse_token)
        if not (credential := token or _parse_variable("BUZZ_PRIVATE_KEY", Keys.parse)):
            raise OperatorError(
                "set BUZZ_PRIVATE_KEY to the calling agent's key, as hex or nsec,"
                " or SILOBUZZ_TOKEN to a token from `silobuzz grant`."
            )
        url = url or _parse_variable("SILOBUZZ_URL", values.parse_http_url) or DEFAULT_URL
        if workspace := workspaces.get_selected_name():
            base_path = workspaces.get_base_path(workspaces.parse_workspace_name(workspace))
            url = url.removesuffix(base_path) + base_path
        return cls(url, credential, _parse_variable("BUZZ_AUTH_TAG", values.parse_attestation))

    def call_tool(self, tool: Tool, arguments: object) -> tuple[int, Json]:
        """Return the HTTP status and the JSON body. Raises `Outage` if no agent responds."""
        try:
            return self._post_json(self._url + tool.path, to_json(arguments))
        except (OSError, http.client.HTTPException, ValueError) as failure:
            cause = getattr(failure, "strerror", None) or type(failure).__name__
            raise Outage(
                f"No silobuzz agent answers at {self._url} ({cause}). It must be running with"
                " SILOBUZZ_LISTEN set, and SILOBUZZ_URL must name that address."
            ) from None

    def _build_authorization(self, url: str, body: bytes) -> str:
        if isinstance(self._credential, str):
            return f"Bearer {self._credential}"
        return build_authorization(self._credential, "POST", url, body, self._attestation)

    def _post_json(self, url: str, body: bytes) -> tuple[int, Json]:
        """Uses no proxy and follows no redirect, so `body` is sent only to `url`."""
        parts = urlsplit(url)
        is_tls = parts.scheme == "https"
        connect = http.client.HTTPSConnection if is_tls else http.client.HTTPConnection
        headers = {
            "Host": parts.netloc,
            "Content-Type": "application/json",
            "Authorization": self._build_authorization(url, body),
        }
        with contextlib.closing(connect(parts.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("POST", parts.path, body, headers)
            response = connection.getresponse()
            if not isinstance(payload := from_json(response.read(_RESPONSE_BYTES_MAX)), dict):
                raise ValueError("the response body is not a JSON object")
            return response.status, payload


def _parse_variable[T](name: str, parse: Callable[[str], T]) -> T | None:
    """Return None if the environment variable `name` is unset or blank."""
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else None
    except ValueError as error:
        raise OperatorError(f"{name} is not understood: {error}.") from None
