"""A loopback port that can be closed and reopened, and stays reserved in between."""

import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

HOST = "127.0.0.1"

Handler = Callable[[trio.SocketStream], Awaitable[None]]


class Port:
    def __init__(self, handler: Handler, nursery: trio.Nursery) -> None:
        self._handler, self._nursery = handler, nursery
        self._serving: tuple[trio.CancelScope, trio.Event] | None = None
        self._socket = _bind_socket(0)
        self.number: int = self._socket.getsockname()[1]

    async def open(self) -> None:
        if self._serving is None:
            self._serving = trio.CancelScope(), trio.Event()
            await self._nursery.start(self._accept_connections, *self._serving)

    async def close(self) -> None:
        """Close every connection and refuse new ones."""
        if self._serving is not None:
            (scope, closed), self._serving = self._serving, None
            scope.cancel()
            await closed.wait()

    async def _accept_connections(
        self, scope: trio.CancelScope, closed: trio.Event, task_status: trio.TaskStatus[object]
    ) -> None:
        self._socket.listen()
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._socket.dup()))
        with scope:
            await trio.serve_listeners(self._handler, [listener], task_status=task_status)
        self._socket.close()  # A socket cannot stop listening, so bind a new one at once.
        self._socket = _bind_socket(self.number)
        closed.set()


@contextlib.asynccontextmanager
async def open_port(handler: Handler) -> AsyncIterator[Port]:
    async with trio.open_nursery() as nursery:
        port = Port(handler, nursery)
        try:
            await port.open()
            yield port
            await port.close()
        finally:
            port._socket.close()


def _bind_socket(number: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind((HOST, number))
    return bound
