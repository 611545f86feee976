"""The relay's listener: HTTP requests, WebSockets and connection-level faults."""

import contextlib
from collections.abc import AsyncIterator

import h11
import trio
from wsproto.utilities import RemoteProtocolError

from silobuzz.testing.port import HOST, Port, open_port
from silobuzz.testing.raw_http import Request, accept_websocket, read_request, send_response
from silobuzz.testing.relay._behavior import NEW, Behavior
from silobuzz.testing.relay._session import ClientSession
from silobuzz.testing.relay._socket import RESTARTING, Socket
from silobuzz.testing.relay._state import RelayState
from silobuzz.testing.relay._web import Routes
from silobuzz.transports.buzz.keys import Keys

_DRAIN_SECONDS = 600


class FakeRelay(RelayState):
    _port: Port

    def __init__(self, behavior: Behavior) -> None:
        super().__init__(behavior)
        self._routes = Routes(self)
        self._sockets: list[Socket] = []

    @property
    def url(self) -> str:
        return f"ws://{HOST}:{self._port.number}"

    async def start(self) -> None:
        """Listen again, on the same port and with the same events."""
        if not self.behavior.advertises_key:
            self.keys = Keys.generate()
        await self._port.open()

    async def stop(self) -> None:
        """Close each socket as a graceful restart does, and refuse new ones."""
        for socket in self._sockets:
            socket.close(RESTARTING)
        await self.wait_until_drained()
        await self._port.close()

    def abort_connections(self) -> None:
        """Drop each connection with no closing frame. What was queued is lost."""
        for socket in self._sockets:
            socket.abort_connection()

    def send_raw(self, text: str) -> None:
        for socket in self._sockets:
            socket.send_text(text)

    async def wait_until_drained(self) -> None:
        """Wait until every queued frame has been handed to the operating system."""
        await self.wait_until(
            lambda: all(socket.is_drained for socket in self._sockets), _DRAIN_SECONDS
        )

    async def _on_connection(self, stream: trio.SocketStream) -> None:
        try:
            http = h11.Connection(h11.SERVER)
            request = await read_request(stream, http)
            if not request:
                return
            is_upgrade = "upgrade" in request.headers
            if status := self.faults.upgrade_status if is_upgrade else self.faults.http_status:
                await send_response(stream, http, status, b"{}")
            elif is_upgrade:
                await self._serve_websocket(stream, request)
            else:
                await send_response(stream, http, *self._routes.handle_request(request))
        except* trio.BrokenResourceError, h11.ProtocolError, RemoteProtocolError:
            pass  # The client disconnected, or violated the protocol.

    async def _serve_websocket(self, stream: trio.SocketStream, request: Request) -> None:
        await accept_websocket(stream, request)
        self._sockets.append(socket := Socket(stream, self))
        try:
            await ClientSession(socket, self, self.url).run()
        finally:
            self._sockets.remove(socket)
            self.notify_change()


@contextlib.asynccontextmanager
async def serve_relay(behavior: Behavior = NEW) -> AsyncIterator[FakeRelay]:
    relay = FakeRelay(behavior)
    async with open_port(relay._on_connection) as relay._port:
        yield relay
