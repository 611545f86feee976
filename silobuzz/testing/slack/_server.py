"""The fake's listener: authentication, rate limits, tickets and connection-level faults."""

import collections
import contextlib
import math
import secrets
import urllib.parse
from collections.abc import AsyncIterator

import h11
import trio
from wsproto.utilities import RemoteProtocolError

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.testing.port import HOST, Port, open_port
from silobuzz.testing.raw_http import Request, accept_websocket, read_request, send_response
from silobuzz.testing.slack._behavior import UNLIMITED, Behavior
from silobuzz.testing.slack._methods import Arguments, MethodError, Methods
from silobuzz.testing.slack._objects import APP_ID, Json
from silobuzz.testing.slack._socket import Socket
from silobuzz.testing.slack._state import SlackState

_OPEN_METHOD = "apps.connections.open"
_CONNECTIONS_MAX = 10


class FakeSlack(SlackState):
    _port: Port

    def __init__(self, behavior: Behavior, nursery: trio.Nursery, bot_name: str) -> None:
        super().__init__(behavior, nursery, bot_name)
        self.calls: list[tuple[str, Arguments]] = []
        """The method and the arguments of each call that passed the rate limit."""
        self.rate_limited_counts = collections.Counter[str]()
        self.tickets: list[str] = []
        """Every ticket that has been issued."""
        self._unused_tickets: set[str] = set()
        self._methods = Methods(self)
        self._call_times = collections.defaultdict[str, collections.deque[float]](collections.deque)

    @property
    def api_url(self) -> str:
        return f"http://{HOST}:{self._port.number}/api/"

    async def start(self) -> None:
        """Listen again, on the same port and with the same content."""
        await self._port.open()

    async def stop(self) -> None:
        await self._port.close()

    def abort_connections(self) -> None:
        """Drop each WebSocket with no closing frame."""
        for socket in self.sockets:
            socket.abort_connection()

    def request_disconnect(self, reason: str = "refresh_requested") -> list[Socket]:
        """Send a `disconnect` frame on each WebSocket, and return them. They stay open."""
        for socket in (sockets := self.list_open_sockets()):
            socket.send_json({"type": "disconnect", "reason": reason})
        return sockets

    async def _on_connection(self, stream: trio.SocketStream) -> None:
        try:
            http = h11.Connection(h11.SERVER)
            while request := await read_request(stream, http):
                if "upgrade" in request.headers:
                    await self._serve_websocket(stream, http, request)
                else:
                    await self._serve_call(stream, http, request)
                if not (http.our_state is http.their_state is h11.DONE):
                    break
                http.start_next_cycle()
        except* trio.BrokenResourceError, h11.ProtocolError, RemoteProtocolError:
            pass  # The client disconnected, or violated the protocol.

    async def _serve_call(
        self, stream: trio.SocketStream, http: h11.Connection, request: Request
    ) -> None:
        faults, arguments = self.faults, _parse_arguments(request)
        method = urllib.parse.urlsplit(request.path).path.removeprefix("/api/")
        if faults.http_status:
            await send_response(stream, http, faults.http_status, b"<html></html>")
            return
        status, headers = 200, {"x-oauth-scopes": ",".join(sorted(self.scopes))}
        if retry_seconds := self._consume_quota(method, arguments):
            self.rate_limited_counts[method] += 1
            status, headers = 429, {"Retry-After": str(retry_seconds)}
            response = {"ok": False, "error": "ratelimited"}
        else:
            self.calls.append((method, arguments))
            try:
                response = {"ok": True} | self._call_method(method, arguments, request)
            except MethodError as error:
                response = error.response
        self.notify_change()
        if not (method.startswith("chat.") and faults.should_inject(faults.drop_response)):
            await send_response(stream, http, status, to_json(response), headers, keep_alive=True)

    def _call_method(self, method: str, arguments: Arguments, request: Request) -> Json:
        faults = self.faults
        if method != _OPEN_METHOD and method not in self._methods.handlers:
            raise MethodError("unknown_method")
        if not (token := request.headers.get("authorization", "").removeprefix("Bearer ")):
            raise MethodError("not_authed")
        if token != (self.app_token if method == _OPEN_METHOD else self.bot_token):
            is_known = token in (self.app_token, self.bot_token)
            raise MethodError("not_allowed_token_type" if is_known else "invalid_auth")
        if code := faults.method_errors.get(method):
            raise MethodError(code)
        if not method.startswith("chat.") and faults.should_inject(faults.fail_read):
            raise MethodError("internal_error")
        if method != _OPEN_METHOD:
            return self._methods.handlers[method](arguments)
        self.tickets.append(ticket := secrets.token_hex(16))
        self._unused_tickets.add(ticket)
        return {"url": f"ws://{HOST}:{self._port.number}/link/?ticket={ticket}&app_id={APP_ID}"}

    def _consume_quota(self, method: str, arguments: Arguments) -> int:
        """Count a call and return 0, or return the seconds until its rate limit allows one."""
        behavior, now = self.behavior, trio.current_time()
        if (limit := behavior.calls_per_window.get(method)) is None:
            return 0
        channel = arguments.get("channel", "") if method == "chat.postMessage" else ""
        times = self._call_times[f"{method} {channel}"]
        while times and times[0] <= now - behavior.window_seconds:
            times.popleft()
        if len(times) >= limit:
            return math.ceil(times[0] + behavior.window_seconds - now)
        times.append(now)
        return 0

    async def _serve_websocket(
        self, stream: trio.SocketStream, http: h11.Connection, request: Request
    ) -> None:
        ticket = _parse_arguments(request).get("ticket", "")
        is_valid = ticket in self._unused_tickets and len(self.sockets) < _CONNECTIONS_MAX
        self._unused_tickets.discard(ticket)
        if self.faults.upgrade_status or not is_valid:
            await send_response(stream, http, self.faults.upgrade_status or 401, b"{}")
            return
        await accept_websocket(stream, request)
        self.sockets.append(socket := Socket(stream, lambda: self.faults.silent))
        try:
            socket.send_json(
                {
                    "type": "hello",
                    "num_connections": len(self.list_open_sockets()),
                    "connection_info": {"app_id": APP_ID},
                    "debug_info": {"approximate_connection_time": 18060},
                }
            )
            self.notify_change()
            await socket.run(self.receive_frame)
        finally:
            self.sockets.remove(socket)
            self.notify_change()


@contextlib.asynccontextmanager
async def serve_slack(
    behavior: Behavior = UNLIMITED, bot_name: str = "silo"
) -> AsyncIterator[FakeSlack]:
    async with trio.open_nursery() as nursery:
        slack = FakeSlack(behavior, nursery, bot_name)
        async with open_port(slack._on_connection) as slack._port:
            yield slack
        nursery.cancel_scope.cancel()


def _parse_arguments(request: Request) -> Arguments:
    """Return the arguments in the query string and in the form or JSON body."""
    arguments = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(request.path).query))
    if request.body and request.headers.get("content-type", "").startswith("application/json"):
        return arguments | {
            name: value if isinstance(value, str) else to_json(value).decode()
            for name, value in from_json(request.body).items()
        }
    return arguments | dict(urllib.parse.parse_qsl(request.body.decode()))
