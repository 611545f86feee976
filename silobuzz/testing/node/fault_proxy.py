"""A proxy for the fake servers that records traffic, closes its ports and injects faults."""

import contextlib
import functools
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urlsplit

import attrs
import trio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from silobuzz.testing.http import serve_http
from silobuzz.testing.port import HOST, Port, open_port


@attrs.frozen
class _Fault:
    on: bytes
    response: ASGIApp | None
    """None means that the request is never answered."""
    is_processed: bool = False
    release: trio.Event | None = None
    """If set, the request waits for this event and is then served normally."""


class FaultProxy:
    """Each fault applies once, to the next request whose path or body contains `on`."""

    def __init__(self) -> None:
        self.delay_seconds = 0.0
        """The latency added to every request."""
        self._faults: list[_Fault] = []
        self._ports: list[Port] = []
        self._connections: list[bytearray] = []

    @property
    def received(self) -> bytes:
        """All bytes received from clients, headers included, in order of connection."""
        return b"".join(self._connections)

    @property
    def pending_fault_count(self) -> int:
        return len(self._faults)

    def fail_request(
        self, status: int, *, on: str = "", times: int = 1, headers: Mapping[str, str] | None = None
    ) -> None:
        response = JSONResponse({"error": "injected fault"}, status, headers)
        self._faults += [_Fault(on.encode(), response)] * times

    def stall_request(self, *, on: str = "", is_processed: bool = False) -> None:
        """Never respond. With `is_processed`, process the request first."""
        self._faults.append(_Fault(on.encode(), None, is_processed))

    def hold_request(self, *, on: str = "") -> trio.Event:
        """Defer the request until the returned event is set, even if the client disconnects."""
        self._faults.append(_Fault(on.encode(), None, release=(release := trio.Event())))
        return release

    async def stop(self) -> None:
        """Close every connection and refuse new ones. Stored data is kept."""
        for port in self._ports:
            await port.close()

    async def start(self) -> None:
        """Listen again, on the same ports."""
        for port in self._ports:
            await port.open()

    @contextlib.asynccontextmanager
    async def serve_app(self, app: ASGIApp) -> AsyncIterator[str]:
        async with (
            serve_http(functools.partial(self._handle_request, app)) as inner_url,
            open_port(
                functools.partial(self._forward_connection, urlsplit(inner_url).port or 0)
            ) as port,
        ):
            self._ports.append(port)
            yield f"http://{HOST}:{port.number}"

    async def _forward_connection(self, inner_port: int, client: trio.SocketStream) -> None:
        self._connections.append(sent := bytearray())
        server = await trio.open_tcp_stream(HOST, inner_port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(_copy_stream, client, server, sent, nursery.cancel_scope)
            nursery.start_soon(_copy_stream, server, client, bytearray(), nursery.cancel_scope)

    async def _handle_request(
        self, app: ASGIApp, scope: Scope, receive: Receive, send: Send
    ) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        async def discard_message(message: Message) -> None:
            pass

        await trio.sleep(self.delay_seconds)
        fault = next((f for f in self._faults if f.on in scope["raw_path"] + body), None)
        if fault is None:
            return await app(scope, replay_body, send)
        self._faults.remove(fault)
        if fault.release is not None:
            await fault.release.wait()
            return await app(scope, replay_body, send)
        if fault.is_processed:
            await app(scope, replay_body, discard_message)
        if fault.response is None:
            await trio.sleep_forever()
        return await fault.response(scope, replay_body, send)


async def _copy_stream(
    source: trio.SocketStream,
    sink: trio.SocketStream,
    recorded: bytearray,
    cancel_scope: trio.CancelScope,
) -> None:
    with contextlib.suppress(trio.BrokenResourceError):
        async for chunk in source:
            recorded += chunk
            await sink.send_all(chunk)
    cancel_scope.cancel()
