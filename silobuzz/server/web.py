"""The ASGI application: routing, and the checks that precede authentication."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import urlsplit

import attrs
import trio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.core import Metric
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.network import is_loopback
from silobuzz.journal.tables.audit import Interface
from silobuzz.journal.tables.console_credentials import CONSOLE_PATH
from silobuzz.server import openapi
from silobuzz.server.access_control import AuthMiddleware, RequestCredentials
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.health import HealthCheck
from silobuzz.server.metrics import MetricsExporter, render_metrics
from silobuzz.server.principals import Caller
from silobuzz.server.tool_arguments import RememberArguments
from silobuzz.server.tool_catalog import TOOLS

BODY_BYTES_MAX = 128 * 1024
_BODY_TIMEOUT_SECONDS = 10
_TOOLS_BY_PATH = {tool.path: name for name, tool in TOOLS.items()}
_INTERFACES_BY_PATH = dict.fromkeys(_TOOLS_BY_PATH, Interface.API) | {
    "/mcp": Interface.MCP,
    openapi.WEBHOOK_PATH: Interface.WEBHOOK,
}


@attrs.frozen
class Application:
    _host: str
    _base_path: str
    """The prefix of every request's path."""
    _auth: AuthMiddleware
    health: HealthCheck
    metrics: MetricsExporter
    _get_mcp_app: Callable[[], Awaitable[ASGIApp]]
    _get_console: Callable[[], Awaitable[ASGIApp]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        with contextlib.suppress(ClientDisconnect):
            send_response = await self._route_request(Request(scope, receive))
            await send_response(scope, receive, send)

    async def _route_request(self, request: Request) -> ASGIApp:
        path = request.scope["path"].removeprefix(self._base_path) or "/"
        if path in ("/", CONSOLE_PATH) or path.startswith(f"{CONSOLE_PATH}/"):
            return await self._get_console()
        interface = _INTERFACES_BY_PATH.get(path)
        try:
            origin = validate_origin(request, self._host)
            if interface is None:
                return await self._serve_public_path(path)
            if request.method != "POST":  # Not audited: MCP clients probe with GET.
                return build_error_response(ApiError(ErrorCode.WRONG_METHOD, "Use POST."))
            body = await read_body(request)
            query = request.scope["query_string"].decode("latin-1")
            url = f"{origin}{self._base_path}{path}{'?' if query else ''}{query}"
            authorization = request.headers.get("Authorization", "")
            caller = await self._auth.authenticate_request(
                RequestCredentials(interface, url, authorization, body)
            )
            if interface is Interface.WEBHOOK:
                arguments = _parse_webhook_body(request.headers.get("Content-Type", ""), body)
        except ApiError as error:
            if interface:
                await self._auth.record_denial(interface, error)
            return build_error_response(error)
        if interface is Interface.MCP:
            return _bind_caller(await self._get_mcp_app(), caller, body)
        try:
            if interface is Interface.WEBHOOK:
                return build_json_response(
                    await self._auth.call_tool(caller, "silo_remember", arguments)
                )
            return build_json_response(
                await self._auth.call_tool(caller, _TOOLS_BY_PATH[path], _parse_body(body))
            )
        except ApiError as error:
            return build_error_response(error)

    async def _serve_public_path(self, path: str) -> Response:
        match path:
            case "/healthz":
                is_alive = self.health.is_alive()
                return build_json_response({"alive": is_alive}, 200 if is_alive else 503)
            case "/readyz":
                readiness = self.health.get_readiness()
                return build_json_response(readiness, 200 if all(readiness.values()) else 503)
            case openapi.DOCUMENT_PATH:
                return build_json_response(openapi.build_document(self._base_path))
            case "/metrics":
                await self.metrics.refresh_backlogs()
                return build_metrics_response(self.metrics.collect_metrics())
        raise ApiError(
            ErrorCode.NOT_FOUND, f"No such path. There are: {', '.join(_INTERFACES_BY_PATH)}."
        )


def validate_origin(request: Request, listen_host: str, public_url: str | None = None) -> str:
    """Return the origin that the client used. Rejects DNS rebinding and cross-origin requests.

    A proxy at `public_url` may pass its own Host, or this server's.
    """
    host = request.headers.get("Host", "")
    origin, allowed_hosts = f"http://{host}", (listen_host, request.scope["server"][0])
    try:
        is_allowed = urlsplit(origin).hostname in allowed_hosts or is_loopback(origin)
    except ValueError:
        is_allowed = False
    if public_url and host.lower() == urlsplit(public_url).netloc:
        origin = public_url
    elif not is_allowed:
        remedy = "Use the host that SILOBUZZ_LISTEN names, or the machine's address."
        raise ApiError(ErrorCode.FOREIGN_HOST, f"That Host is not this server. {remedy}")
    if (client_origin := request.headers.get("Origin", origin)) not in (origin, public_url):
        raise ApiError(ErrorCode.FOREIGN_ORIGIN, "Requests from other origins are refused.")
    return client_origin


async def read_body(request: Request) -> bytes:
    body = bytearray()
    with trio.move_on_after(_BODY_TIMEOUT_SECONDS):
        async with contextlib.aclosing(request.stream()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > BODY_BYTES_MAX:
                    raise ApiError(
                        ErrorCode.TOO_LARGE, f"A body holds at most {BODY_BYTES_MAX} bytes."
                    )
        return bytes(body)
    raise ApiError(
        ErrorCode.TOO_SLOW, f"The body did not arrive within {_BODY_TIMEOUT_SECONDS} seconds."
    )


def _parse_body(body: bytes) -> object:
    """Return None if `body` is not JSON, for `AuthMiddleware.call_tool` to reject and audit."""
    try:
        return from_json(body) if body else {}
    except ValueError:
        return None


def _parse_webhook_body(content_type: str, body: bytes) -> object:
    """Return `silo_remember` arguments from plain text, or from JSON with arbitrary fields."""
    if content_type.lower().startswith("text/plain"):
        try:
            return {"content": body.decode("utf-8-sig")}
        except UnicodeDecodeError:
            raise ApiError(ErrorCode.INVALID, "The body is not UTF-8 text.") from None
    if not isinstance(fields := _parse_body(body), dict):
        return None
    arguments = {name: fields.get(name) for name in attrs.fields_dict(RememberArguments)}
    return arguments | {"content": fields.get("content", fields.get("text"))}


def _bind_caller(app: ASGIApp, caller: Caller, body: bytes) -> ASGIApp:
    """Wrap `app` so that it receives `caller` in its scope, and the already consumed `body`."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def send_response(scope: Scope, receive: Receive, send: Send) -> None:
        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        await app({**scope, "caller": caller}, replay_body, send)

    return send_response


def build_metrics_response(families: Iterable[Metric]) -> Response:
    return PlainTextResponse(render_metrics(families), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def build_json_response(payload: object, status: int = 200) -> Response:
    return Response(to_json(payload), status, {"Cache-Control": "no-store"}, "application/json")


def build_error_response(error: ApiError) -> Response:
    response = build_json_response(error.to_wire(), error.reason.status)
    if error.retry_after_seconds:
        response.headers["Retry-After"] = str(error.retry_after_seconds)
    if error.reason.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer, Nostr"
    if error.reason is ErrorCode.WRONG_METHOD:
        response.headers["Allow"] = "POST"
    return response
