"""One WebSocket, with Buzz's pings and its outgoing queue. Frames go out in batches, for speed."""

import collections
from collections.abc import Callable

import trio
from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType

from silobuzz.common.json_codec import to_json
from silobuzz.testing.relay._state import RelayState

RESTARTING = 1012
_POLICY_VIOLATION = 1008

_BATCH_FRAMES = 256
_CONSECUTIVE_DROPS_MAX = 15
_UNANSWERED_PINGS_MAX = 2
_CLOSE_TIMEOUT_SECONDS = 5


class Socket:
    def __init__(self, stream: trio.SocketStream, state: RelayState) -> None:
        self._stream = stream
        self._state = state
        self._protocol = Connection(ConnectionType.SERVER)
        self._queue = collections.deque[str]()
        self._control_frames: list[events.Event] = []
        self._close_frame: events.CloseConnection | None = None
        self._writer_idle = trio.lowlevel.ParkingLot()
        self._cancel_scope = trio.CancelScope()
        self._consecutive_drops = self._unanswered_pings = 0

    @property
    def is_drained(self) -> bool:
        return bool(self._writer_idle)

    def send_text(self, frame: str) -> bool:
        """Queue `frame` without blocking. Return False if it is dropped, as on a full queue."""
        if self._close_frame or self._state.faults.silent:
            return False
        capacity = self._state.behavior.outgoing_frames_max
        if capacity is not None and len(self._queue) >= capacity:
            self._consecutive_drops += 1
            if self._consecutive_drops == _CONSECUTIVE_DROPS_MAX:
                self.close()
            return False
        self._consecutive_drops = 0
        self._queue.append(frame)
        if self._writer_idle:
            self._writer_idle.unpark()
        return True

    def send_json(self, *frame: object) -> bool:
        return self.send_text(to_json(frame).decode())

    def close(self, code: int = _POLICY_VIOLATION) -> None:
        """Flush the queue and send a close frame, within `_CLOSE_TIMEOUT_SECONDS`."""
        if not self._close_frame:
            self._close_frame = events.CloseConnection(code)
            self._cancel_scope.deadline = trio.current_time() + _CLOSE_TIMEOUT_SECONDS
            self._writer_idle.unpark()

    def abort_connection(self) -> None:
        self._cancel_scope.cancel()

    async def run(self, on_message: Callable[[str], None]) -> None:
        """Pass each message to `on_message`, until the connection ends."""
        with self._cancel_scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write_frames)
                nursery.start_soon(self._send_pings)
                await self._read_frames(on_message)
                self.abort_connection()

    async def _read_frames(self, on_message: Callable[[str], None]) -> None:
        message = bytearray()
        async for data in self._stream:
            if self._close_frame:
                continue
            self._protocol.receive_data(bytes(data))
            for event in self._protocol.events():
                if isinstance(event, events.Message):
                    message += event.data.encode() if isinstance(event.data, str) else event.data
                    if self._enforce_size_limit(message) and event.message_finished:
                        if not self._state.faults.silent:
                            on_message(message.decode(errors="replace"))
                        message.clear()
                elif not self._state.faults.silent:
                    self._on_control(event)
                if self._close_frame:
                    break

    def _enforce_size_limit(self, message: bytearray) -> bool:
        size, limit = len(message), self._state.behavior.frame_bytes_max
        if size > limit:
            reason = f"error: frame too large ({size} bytes, limit {limit})"
            self._state.rejections.append(reason)
            self.send_json("NOTICE", reason)
            self.close()
        return size <= limit

    def _on_control(self, event: events.Event) -> None:
        match event:
            case events.Ping():
                self._send_control(event.response())
            case events.Pong():
                self._unanswered_pings = 0
            case events.CloseConnection():
                self.close(event.code)

    def _send_control(self, event: events.Event) -> None:
        self._control_frames.append(event)
        self._writer_idle.unpark()

    async def _send_pings(self) -> None:
        while self._unanswered_pings < _UNANSWERED_PINGS_MAX:
            if not self._state.faults.silent:
                self._unanswered_pings += 1
                self._send_control(events.Ping())
            await trio.sleep(self._state.behavior.ping_seconds)
        self.close()

    async def _write_frames(self) -> None:
        while self._protocol.state is ConnectionState.OPEN:
            batch, self._control_frames = self._control_frames, []
            for _ in range(min(len(self._queue), _BATCH_FRAMES)):
                batch.append(events.TextMessage(self._queue.popleft()))
            if batch:
                await self._stream.send_all(b"".join(map(self._protocol.send, batch)))
            elif self._close_frame:
                break
            else:
                self._state.notify_change()
                await self._writer_idle.park()
        if self._close_frame:
            await self._stream.send_all(self._protocol.send(self._close_frame))
            await self._stream.send_eof()
