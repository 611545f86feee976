"""What every transport's WebSocket needs: a frame limit, handshake errors and liveness checks."""

import attrs
import h11
import trio
import trio_websocket
import wsproto.utilities

from silobuzz.transports.timing import Timeouts

FRAME_BYTES_MAX = 4 * 2**20  # 256 KiB of content, every character of it escaped.
HANDSHAKE_ERRORS = (
    trio_websocket.HandshakeError,
    wsproto.utilities.ProtocolError,
    h11.ProtocolError,
)
"""The socket's reader task raises these, and not the call that connects."""


@attrs.define
class Liveness:
    """The task that reads a socket's frames updates both fields."""

    frame_count: int = 0
    is_handler_blocked: bool = False

    async def wait_until_unresponsive(
        self, socket: trio_websocket.WebSocketConnection, timeouts: Timeouts
    ) -> None:
        """Send pings until one times out. Raises `trio_websocket.ConnectionClosed`."""
        while True:
            await trio.sleep(timeouts.ping_seconds)
            frame_count = self.frame_count
            with trio.move_on_after(timeouts.response_seconds) as timeout:
                await socket.ping()
            # A pong waits behind unread frames, so the peer is dead only if no frame arrived.
            is_active = self.frame_count > frame_count or self.is_handler_blocked
            if timeout.cancelled_caught and not is_active:
                return
