"""One WebSocket connection to a relay: reading, subscribing and publishing.

A session ends by raising `Outage`. The caller reconnects.
"""

import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import assert_never

import attrs
import structlog
import trio
import trio_websocket

from silobuzz.common.errors import Outage
from silobuzz.common.json_codec import to_json
from silobuzz.transports.buzz import frames
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.login import Login, LoginRefused
from silobuzz.transports.buzz.relay_http import (
    Filter,
    RelayInfo,
    build_unreachable_error,
    explain_status,
)
from silobuzz.transports.buzz.throttle import Throttle
from silobuzz.transports.timing import Timeouts
from silobuzz.transports.websockets import FRAME_BYTES_MAX, HANDSHAKE_ERRORS, Liveness

log = structlog.get_logger()

_STORED_EVENTS_MAX = 20_000


class ReadFailed(Exception):
    """The relay closed a subscription, or never finished answering it."""


@attrs.define
class _Subscription:
    on_live: Callable[[Event], Awaitable[None]] | None
    stored: list[Event] = attrs.Factory(list)
    responded: trio.Event = attrs.Factory(trio.Event)
    closed: trio.Event = attrs.Factory(trio.Event)
    reason: str = ""


@attrs.define
class _PendingWrite:
    event: str
    completed: trio.Event = attrs.Factory(trio.Event)
    result: frames.PublishResult | None = None

    def set_result(self, accepted: bool, reason: str) -> None:
        self.result = self.result or frames.PublishResult(self.event, accepted, reason)
        self.completed.set()


class Session:
    def __init__(
        self, socket: trio_websocket.WebSocketConnection, login: Login, timeouts: Timeouts
    ) -> None:
        self._socket = socket
        self.login = login
        self._timeouts = timeouts
        self._throttle = Throttle()
        self._subscription_numbers = itertools.count()
        self._subscriptions: dict[str, _Subscription] = {}
        # One write at a time, since some relays refuse with a NOTICE that names no event.
        self._write_lock = trio.Lock()
        self._pending_write: _PendingWrite | None = None
        self._liveness = Liveness()
        self.on_stored: Callable[[], None] = lambda: None
        """Called as each event of a page arrives."""

    async def query_events(
        self, filters: Sequence[Filter], *, background: bool = False
    ) -> list[Event]:
        """Return the stored events that match `filters`, unverified."""
        async with self.open_subscription(filters, None, background=background) as (stored, _):
            return stored

    @contextlib.asynccontextmanager
    async def open_subscription(
        self,
        filters: Sequence[Filter],
        on_live: Callable[[Event], Awaitable[None]] | None,
        *,
        background: bool = False,
    ) -> AsyncIterator[tuple[list[Event], trio.Event]]:
        """Yield the stored events, and a flag that is set when the relay ends the subscription."""
        name = f"s{next(self._subscription_numbers)}"
        try:
            subscription = await self._request_subscription(name, filters, on_live, background)
            stored, subscription.stored = subscription.stored, []
            yield stored, subscription.closed
        finally:
            if (ended := self._subscriptions.pop(name, None)) and not ended.closed.is_set():
                with trio.move_on_after(1, shield=True), contextlib.suppress(Outage):
                    await self._send_frame("CLOSE", name)

    async def publish_event(self, event: Event) -> frames.PublishResult | None:
        """Send `event` once, when the quota allows. Return None if the caller should retry."""
        await self._throttle.wait_to_write()
        async with self._write_lock:
            self._pending_write = write = _PendingWrite(event.id)
            with (
                self._throttle.track_write(),
                trio.move_on_after(self._timeouts.response_seconds / 3),
            ):
                await self._send_frame("EVENT", event.to_wire())
                await write.completed.wait()
        if not write.result or write.result.accepted:
            return write.result
        if (seconds := frames.parse_retry_seconds(write.result.reason)) is not None:
            self._throttle.record_write_refusal(seconds)
        elif write.result.reason.startswith("auth-required:"):
            await self._log_in_late()
        else:
            return write.result
        return None

    async def publish_optional_event(self, event: Event) -> None:
        """Send `event` once, unless replies may need the quota."""
        if self._throttle.has_write_capacity:
            await self.publish_event(event)

    async def wait_to_write(self) -> None:
        await self._throttle.wait_to_write()

    async def _request_subscription(
        self,
        name: str,
        filters: Sequence[Filter],
        on_live: Callable[[Event], Awaitable[None]] | None,
        background: bool,
    ) -> _Subscription:
        while True:
            await self._throttle.wait_to_read(background=background)
            self._subscriptions[name] = subscription = _Subscription(on_live)
            await self._send_frame("REQ", name, *filters)
            if not await self._wait_while_progressing(
                subscription.responded, subscription.stored.__len__
            ):
                raise ReadFailed("the relay did not finish answering")
            if not subscription.closed.is_set():
                return subscription
            if (seconds := frames.parse_retry_seconds(subscription.reason)) is not None:
                self._throttle.record_read_refusal(seconds)
            elif subscription.reason.startswith("auth-required:"):
                await self._log_in_late()
            else:
                raise ReadFailed(subscription.reason)

    async def _wait_while_progressing(
        self, response: trio.Event, get_progress: Callable[[], int]
    ) -> bool:
        """Return False after a timeout with no progress, unless the local reader caused it."""
        while True:
            progress_before, frames_before = get_progress(), self._liveness.frame_count
            with trio.move_on_after(self._timeouts.response_seconds):
                await response.wait()
                return True
            is_backlogged = (
                self._liveness.frame_count - frames_before > 100 * self._timeouts.response_seconds
            )
            if (
                get_progress() == progress_before
                and not self._liveness.is_handler_blocked
                and not is_backlogged
            ):
                return False

    async def _log_in_late(self) -> None:
        if self.login.accepted.is_set():
            await trio.sleep(0.1)  # The refusal raced with the login, or a new one is required.
        if not await self._wait_while_progressing(self.login.accepted, lambda: 0):
            raise LoginRefused("The relay asks for a login, and does not answer it.")

    async def _read_frames(self) -> None:
        while True:
            try:
                frame = frames.parse_frame(await self._socket.get_message())
            except trio_websocket.ConnectionClosed as closed:
                raise _build_disconnect_error(closed) from closed
            self._liveness.frame_count += 1
            match frame:
                case frames.Delivery():
                    await self._handle_delivery(frame)
                case frames.EndOfStored(name):
                    if subscription := self._subscriptions.get(name):
                        subscription.responded.set()
                case frames.Closed(name, reason):
                    if subscription := self._subscriptions.get(name):
                        subscription.reason = reason
                        subscription.closed.set()
                        subscription.responded.set()
                case frames.PublishResult():
                    self._handle_publish_result(frame)
                case frames.Challenge(challenge):
                    await self._send_frame("AUTH", self.login.answer_challenge(challenge).to_wire())
                case frames.Notice(text):
                    if self._pending_write and text.startswith("rate-limited:"):
                        self._pending_write.set_result(False, text)
                    else:
                        log.debug("The relay sent a notice", notice=text)
                case None:
                    log.debug("Ignored a malformed frame")
                case _:
                    assert_never(frame)

    async def _handle_delivery(self, delivery: frames.Delivery) -> None:
        if self._pending_write and self._pending_write.event == delivery.event.id:
            self._pending_write.set_result(True, "")
        if not (subscription := self._subscriptions.get(delivery.subscription)):
            return
        if not subscription.responded.is_set():
            if len(subscription.stored) == _STORED_EVENTS_MAX:
                raise Outage("The relay sent far more than was asked for.")
            subscription.stored.append(delivery.event)
            self.on_stored()
        elif subscription.on_live:
            self._liveness.is_handler_blocked = True
            await subscription.on_live(delivery.event)
            self._liveness.is_handler_blocked = False

    def _handle_publish_result(self, result: frames.PublishResult) -> None:
        if result.event == self.login.event_id:
            self.login.record_result(result)
        elif self._pending_write and self._pending_write.event == result.event:
            stored = result.accepted or result.reason.startswith("duplicate:")
            self._pending_write.set_result(stored, result.reason)

    async def _keep_alive(self) -> None:
        try:
            await self._liveness.wait_until_unresponsive(self._socket, self._timeouts)
        except trio_websocket.ConnectionClosed as closed:
            raise _build_disconnect_error(closed) from closed
        raise Outage("The relay stopped answering pings.")

    async def _send_frame(self, *frame: object) -> None:
        # Cancellation in the middle of a frame would corrupt the stream for every other task.
        try:
            with trio.fail_after(self._timeouts.response_seconds, shield=True):
                await self._socket.send_message(to_json(frame).decode())
        except trio_websocket.ConnectionClosed as closed:
            raise _build_disconnect_error(closed) from closed
        except trio.TooSlowError:
            raise Outage("The relay stopped reading.") from None


@contextlib.asynccontextmanager
async def open_session(
    url: str, identity: Identity, info: RelayInfo, timeouts: Timeouts
) -> AsyncIterator[Session]:
    """Connect and log in. Raises `Outage`, in an exception group once the socket is open."""
    async with _open_socket_nursery(url) as nursery:
        try:
            with trio.fail_after(timeouts.response_seconds):
                socket = await trio_websocket.connect_websocket_url(
                    nursery,
                    url,
                    message_queue_size=256,
                    max_message_size=FRAME_BYTES_MAX,
                    receive_buffer_size=2**16,
                )
        except (OSError, trio_websocket.HandshakeError, trio.TooSlowError) as error:
            raise build_unreachable_error(url, error) from error
        session = Session(socket, Login(url, identity), timeouts)
        try:
            nursery.start_soon(session._read_frames)
            nursery.start_soon(session._keep_alive)
            await session.login.wait_for_challenge(
                is_buzz=info.is_buzz, response_seconds=timeouts.response_seconds
            )
            yield session
        finally:
            nursery.cancel_scope.cancel()
            await trio.aclose_forcefully(socket)


@contextlib.asynccontextmanager
async def _open_socket_nursery(url: str) -> AsyncIterator[trio.Nursery]:
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except* HANDSHAKE_ERRORS as errors:
        error = errors.exceptions[0]
        if isinstance(error, trio_websocket.ConnectionRejected):
            raise explain_status(url, "the WebSocket upgrade", error.status_code) from error
        raise Outage(
            f"The server at {url} sent an invalid WebSocket handshake. Check BUZZ_RELAY_URL."
        ) from error


def _build_disconnect_error(closed: trio_websocket.ConnectionClosed) -> Outage:
    return Outage(
        f"Lost the connection to the relay (code {closed.reason and closed.reason.code})."
    )
