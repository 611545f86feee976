"""A bounded queue with an `Address` for its senders and an `Inbox` for one actor.

Neither end can close the queue, so queued messages and the address outlive a restart.
"""

import contextlib
import math
from collections.abc import Callable

import attrs
import trio


@attrs.frozen
class Reply[R]:
    """The address for the response to one request."""

    _channel: trio.MemorySendChannel[R]

    def send(self, response: R) -> None:
        """Send `response` without blocking. A late or repeated response is dropped."""
        with contextlib.suppress(trio.WouldBlock, trio.BrokenResourceError):
            self._channel.send_nowait(response)


class Address[M]:
    """Contravariant in `M`, so a sender can declare only the messages that it sends."""

    # Not an attrs class, whose generated methods would make `M` invariant.
    def __init__(self, channel: trio.MemorySendChannel[M]) -> None:
        self._channel = channel

    async def send(self, message: M) -> None:
        """Send `message`, blocking while the mailbox is full. If cancelled, it was not sent."""
        await self._channel.send(message)

    def try_send(self, message: M) -> None:
        """Send `message`, or drop it if the mailbox is full.

        It never blocks, so it cannot cause a deadlock between actors.
        """
        with contextlib.suppress(trio.WouldBlock):
            self._channel.send_nowait(message)

    async def request[R](
        self, build_message: Callable[[Reply[R]], M], *, timeout_seconds: float
    ) -> R:
        """Send `build_message(reply)` and return the response.

        Raises `trio.TooSlowError` after `timeout_seconds`.
        """
        send_channel, receive_channel = trio.open_memory_channel[R](1)
        with receive_channel, trio.fail_after(timeout_seconds):
            await self.send(build_message(Reply(send_channel)))
            return await receive_channel.receive()


class AddressGroup[M]:
    """Several addresses that all accept `M`."""

    def __init__(self, *addresses: Address[M]) -> None:
        self._addresses = addresses

    def try_send(self, message: M) -> None:
        """Send `message` to each address whose mailbox is not full."""
        for address in self._addresses:
            address.try_send(message)


@attrs.frozen
class Inbox[M]:
    _channel: trio.MemoryReceiveChannel[M]

    @property
    def capacity(self) -> float:
        return self._channel.statistics().max_buffer_size

    async def receive(self) -> M:
        """Return the next message. If cancelled, no message was consumed."""
        return await self._channel.receive()

    async def receive_all(self, *, timeout_seconds: float = math.inf) -> list[M]:
        """Wait for a message and return all that are queued, or [] after `timeout_seconds`."""
        with trio.move_on_after(max(timeout_seconds, 0)):
            return [await self.receive(), *self.receive_all_nowait()]
        return self.receive_all_nowait()

    def receive_all_nowait(self) -> list[M]:
        message_count = self._channel.statistics().current_buffer_used
        return [self._channel.receive_nowait() for _ in range(message_count)]


class Mailbox[M]:
    def __init__(self, capacity: int = 256) -> None:
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, got {capacity}")
        self._send_channel, receive_channel = trio.open_memory_channel[M](capacity)
        self.address = Address(self._send_channel)
        self.inbox = Inbox(receive_channel)

    @property
    def depth(self) -> int:
        return self._send_channel.statistics().current_buffer_used
