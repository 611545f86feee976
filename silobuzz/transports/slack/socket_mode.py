"""Socket Mode: a stream of events over WebSockets, each replaced before it closes.

A WebSocket's URL holds a ticket, so no error message or log line includes the URL or its cause.
"""

import contextlib
import math
from collections.abc import AsyncIterator, Callable
from urllib.parse import SplitResult, urlsplit

import attrs
import httpx
import trio
import trio_websocket

from silobuzz.common.errors import Outage
from silobuzz.common.health import HealthRegistry
from silobuzz.common.json_codec import from_json, to_json
from silobuzz.common.network import is_loopback
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string
from silobuzz.transports.slack.web_api import SlackError, WebApi
from silobuzz.transports.timing import Timeouts
from silobuzz.transports.websockets import FRAME_BYTES_MAX, HANDSHAKE_ERRORS, Liveness

_COMPONENT = "socket mode"


@attrs.define(eq=False)
class _Connection:
    socket: trio_websocket.WebSocketConnection
    scope: trio.CancelScope
    is_expiring: bool = False
    """A replacement has been requested, so its end is no outage."""
    liveness: Liveness = attrs.Factory(Liveness)


@attrs.frozen
class Envelope:
    payload: JsonObject = attrs.field(repr=False)
    """Empty unless the envelope's type is `events_api`."""
    _id: str
    _connection: _Connection
    _timeout_seconds: float

    async def acknowledge(self) -> None:
        """Call once `payload` is committed. If its connection has closed, Slack sends it again."""
        connection = self._connection
        with (
            contextlib.suppress(trio_websocket.ConnectionClosed),
            trio.move_on_after(self._timeout_seconds) as timeout,
        ):
            await connection.socket.send_message(to_json({"envelope_id": self._id}).decode())
        if timeout.cancelled_caught:  # Part of a frame may have been sent.
            connection.scope.cancel()


class SocketMode:
    def __init__(
        self,
        api: WebApi,
        envelopes: trio.MemorySendChannel[Envelope],
        health: HealthRegistry,
        timeouts: Timeouts,
        recheck_seconds: float,
    ) -> None:
        """`api` has the app-level token. A second process is rechecked every `recheck_seconds`."""
        self._api = api
        self._envelopes = envelopes
        self._health = health
        self._timeouts = timeouts
        self._recheck_seconds = recheck_seconds
        self._connections: list[_Connection] = []
        self._has_other_process = False
        self._replacement_requested = trio.Event()

    def request_replacement(self) -> None:
        """Replace the connection. Only a new one's `hello` counts the app's connections."""
        self._replacement_requested.set()

    async def run(self, on_gap: Callable[[], None], *, task_status: trio.TaskStatus[None]) -> None:
        """Send each envelope to `envelopes`. Raises `Outage` if the connection is lost.

        `on_gap` is called if events may have been missed during a replacement.
        """
        async with trio.open_nursery() as nursery:
            current: _Connection = await nursery.start(self._serve_connection)
            task_status.started()
            while True:
                with trio.move_on_after(
                    self._recheck_seconds if self._has_other_process else math.inf
                ):
                    await self._replacement_requested.wait()
                self._replacement_requested = trio.Event()
                previous, previous.is_expiring = current, True
                current = await nursery.start(self._serve_connection)
                previous.scope.relative_deadline = self._timeouts.response_seconds
                if previous not in self._connections or self._has_other_process:
                    on_gap()

    async def _serve_connection(self, *, task_status: trio.TaskStatus[_Connection]) -> None:
        own_count = len(self._connections)
        async with self._open_socket() as (socket, nursery):
            self._report_connection_count(await self._receive_hello(socket), own_count + 1)
            self._connections.append(connection := _Connection(socket, nursery.cancel_scope))
            task_status.started(connection)
            try:
                nursery.start_soon(self._send_pings, connection)
                with contextlib.suppress(trio_websocket.ConnectionClosed):
                    await self._read_frames(connection)
            finally:
                self._connections.remove(connection)
        if not connection.is_expiring:
            raise Outage("Lost the connection to Slack.")

    @contextlib.asynccontextmanager
    async def _open_socket(
        self,
    ) -> AsyncIterator[tuple[trio_websocket.WebSocketConnection, trio.Nursery]]:
        url = urlsplit(await self._fetch_url())
        try:
            # A failed handshake is raised by the socket's reader task, which `nursery` runs.
            async with trio.open_nursery() as nursery:
                async with contextlib.AsyncExitStack() as stack:
                    yield await self._open_connection(url, nursery, stack), nursery
                nursery.cancel_scope.cancel()
        except* HANDSHAKE_ERRORS as errors:
            raise _build_connect_error(errors.exceptions[0]) from None

    async def _open_connection(
        self, url: SplitResult, nursery: trio.Nursery, stack: contextlib.AsyncExitStack
    ) -> trio_websocket.WebSocketConnection:
        try:
            with trio.fail_after(self._timeouts.response_seconds):
                stream = await _open_stream(url)
                # Slack leaves TCP open after the closing handshake, and so would the library.
                stack.push_async_callback(trio.aclose_forcefully, stream)
                if isinstance(stream, trio.SSLStream):
                    await stream.do_handshake()  # The library would hide its failure.
                return await trio_websocket.wrap_client_stream(
                    nursery,
                    stream,
                    url.netloc,
                    f"{url.path or '/'}?{url.query}",
                    message_queue_size=64,
                    max_message_size=FRAME_BYTES_MAX,
                )
        except trio.BrokenResourceError as error:
            raise _build_connect_error(error.__cause__ or error) from None
        except (OSError, ValueError, trio.TooSlowError) as error:
            raise _build_connect_error(error) from None

    async def _fetch_url(self) -> str:
        try:
            url = get_string(await self._api.call_method("apps.connections.open"), "url")
        except SlackError as error:
            raise Outage(f"{error} Check that the app has Socket Mode enabled.") from None
        if not (url.startswith("wss://") or (url.startswith("ws://") and is_loopback(url))):
            raise Outage("apps.connections.open returned no wss:// URL.")
        return url

    async def _receive_hello(self, socket: trio_websocket.WebSocketConnection) -> JsonObject:
        with (
            trio.move_on_after(self._timeouts.response_seconds),
            contextlib.suppress(trio_websocket.ConnectionClosed),
        ):
            if (frame := _parse_frame(await socket.get_message())).get("type") == "hello":
                return frame
        raise Outage("Slack sent no hello frame on a new connection.")

    def _report_connection_count(self, hello: JsonObject, own_count: int) -> None:
        count = hello.get("num_connections")
        self._has_other_process = isinstance(count, int) and count > own_count
        if self._has_other_process:
            self._health.report_status(
                _COMPONENT,
                "Another process is connected with this Slack app, and takes part of its events."
                " Answers may be late or repeated. Stop it, or give it an app of its own.",
                ok=False,
            )
        elif _COMPONENT in self._health.statuses:
            self._health.report_status(_COMPONENT, "No other process uses this Slack app.")

    async def _read_frames(self, connection: _Connection) -> None:
        while True:
            frame = _parse_frame(await connection.socket.get_message())
            connection.liveness.frame_count += 1
            if frame.get("type") == "disconnect":
                if frame.get("reason") == "link_disabled":
                    raise Outage("Socket Mode was switched off. Enable it in the app's settings.")
                if not connection.is_expiring:
                    connection.is_expiring = True
                    self.request_replacement()
            elif envelope_id := get_string(frame, "envelope_id"):
                payload = get_object(frame, "payload") if frame.get("type") == "events_api" else {}
                connection.liveness.is_handler_blocked = True
                await self._envelopes.send(
                    Envelope(payload, envelope_id, connection, self._timeouts.response_seconds)
                )
                connection.liveness.is_handler_blocked = False

    async def _send_pings(self, connection: _Connection) -> None:
        """Close `connection` once it is unresponsive."""
        with contextlib.suppress(trio_websocket.ConnectionClosed):
            await connection.liveness.wait_until_unresponsive(connection.socket, self._timeouts)
            connection.scope.cancel()


async def _open_stream(url: SplitResult) -> trio.SocketStream | trio.SSLStream[trio.SocketStream]:
    host = url.hostname or ""
    if url.scheme == "ws":
        return await trio.open_tcp_stream(host, url.port or 80)
    return await trio.open_ssl_over_tcp_stream(
        host, url.port or 443, https_compatible=True, ssl_context=httpx.create_ssl_context()
    )


def _parse_frame(text: str | bytes) -> JsonObject:
    try:
        frame = from_json(text)
    except ValueError:
        return {}
    return frame if isinstance(frame, dict) else {}


def _build_connect_error(cause: BaseException) -> Outage:
    is_rejected = isinstance(cause, trio_websocket.ConnectionRejected)
    detail = f"HTTP {getattr(cause, 'status_code', '')}" if is_rejected else type(cause).__name__
    return Outage(f"Cannot open a Socket Mode connection to Slack ({detail}).")
