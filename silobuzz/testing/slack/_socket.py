"""One Socket Mode WebSocket. As on Slack, TCP stays open after the closing handshake."""

from collections.abc import Callable

import trio
from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.testing.slack._objects import Json


class Socket:
    def __init__(self, stream: trio.SocketStream, is_silent: Callable[[], bool]) -> None:
        self._stream = stream
        self._is_silent = is_silent
        self._protocol = Connection(ConnectionType.SERVER)
        self._outgoing = bytearray()
        self._idle_writer = trio.lowlevel.ParkingLot()
        self._cancel_scope = trio.CancelScope()

    @property
    def is_open(self) -> bool:
        return self._protocol.state is ConnectionState.OPEN and not self._cancel_scope.cancel_called

    def send_json(self, frame: Json) -> None:
        self.send_text(to_json(frame).decode())

    def send_text(self, text: str) -> None:
        if self.is_open:
            self._send_event(events.TextMessage(text))

    def close(self) -> None:
        if self.is_open:
            self._send_event(events.CloseConnection(1001))

    def abort_connection(self) -> None:
        self._cancel_scope.cancel()

    async def run(self, on_frame: Callable[[Json], None]) -> None:
        """Pass each frame to `on_frame`, until the connection ends."""
        with self._cancel_scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write_frames)
                await self._read_frames(on_frame)
                self.abort_connection()

    def _send_event(self, event: events.Event) -> None:
        if not self._is_silent():
            self._outgoing += self._protocol.send(event)
            self._idle_writer.unpark()

    async def _read_frames(self, on_frame: Callable[[Json], None]) -> None:
        text = ""
        async for data in self._stream:
            if self._protocol.state is ConnectionState.CLOSED:
                continue
            self._protocol.receive_data(bytes(data))
            for event in self._protocol.events():
                match event:
                    case events.TextMessage():
                        text += event.data
                        if event.message_finished:
                            if not self._is_silent():
                                on_frame(from_json(text))
                            text = ""
                    case events.Ping() if self.is_open:
                        self._send_event(event.response())
                    case events.CloseConnection() if (
                        self._protocol.state is ConnectionState.REMOTE_CLOSING
                    ):
                        self._send_event(event.response())

    async def _write_frames(self) -> None:
        while True:
            if not self._outgoing:
                await self._idle_writer.park()
            data, self._outgoing = self._outgoing, bytearray()
            await self._stream.send_all(data)
