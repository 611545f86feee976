"""Event delivery: each envelope goes to one connection, and is retried until acknowledged."""

import itertools
import time
from collections.abc import Callable

import attrs
import trio

from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.slack._behavior import Behavior, Faults
from silobuzz.testing.slack._objects import APP_ID, TEAM_ID, Json
from silobuzz.testing.slack._socket import Socket

_POLL_SECONDS = 0.01


@attrs.define
class _Delivery:
    payload: Json
    retry_scope: trio.CancelScope = attrs.Factory(trio.CancelScope)


class EventDelivery:
    def __init__(self, behavior: Behavior, nursery: trio.Nursery) -> None:
        self.behavior = behavior
        self.faults = Faults()
        self.sockets: list[Socket] = []
        self.on_acknowledged: Callable[[Json], None] = lambda _event: None
        """Called with each event, as its acknowledgement arrives."""
        self._nursery = nursery
        self._pending: dict[str, _Delivery] = {}
        """By `event_id`."""
        self._numbers = itertools.count(1)
        self._socket_indexes = itertools.count()
        self._waiters = trio.lowlevel.ParkingLot()

    @property
    def unacknowledged_count(self) -> int:
        """The number of events that may still be delivered again."""
        return len(self._pending)

    def send_event(self, event: Json) -> None:
        """Deliver `event`, unless a fault drops it."""
        faults = self.faults
        has_recipient = self.list_open_sockets() or self.behavior.retries_without_connection
        if not has_recipient or faults.should_inject(faults.drop_live):
            return
        event_id = f"Ev{next(self._numbers):09}"
        self._pending[event_id] = delivery = _Delivery(
            {
                "type": "event_callback",
                "team_id": TEAM_ID,
                "api_app_id": APP_ID,
                "event_id": event_id,
                "event_time": int(time.time()),
                "event": event,
            }
        )
        if not faults.should_inject(faults.drop_first_attempt):
            self._send_envelope(delivery, 0)
        if faults.should_inject(faults.repeat):
            self._send_envelope(delivery, 1)
        self._nursery.start_soon(self._retry_delivery, event_id, delivery)

    def list_open_sockets(self) -> list[Socket]:
        return [socket for socket in self.sockets if socket.is_open]

    def receive_frame(self, frame: Json) -> None:
        event_id = str(frame.get("envelope_id")).partition("-")[0]
        if delivery := self._pending.pop(event_id, None):
            delivery.retry_scope.cancel()
            self.on_acknowledged(delivery.payload["event"])
            self.notify_change()

    def notify_change(self) -> None:
        self._waiters.unpark_all()

    async def wait_until(
        self, predicate: Callable[[], object], seconds: float = WAIT_SECONDS
    ) -> None:
        """Wait until `predicate` is true. Raises `trio.TooSlowError` after `seconds`."""
        with trio.fail_after(seconds):
            while not predicate():
                with trio.move_on_after(_POLL_SECONDS):
                    await self._waiters.park()

    def _send_envelope(self, delivery: _Delivery, retry_attempt: int) -> None:
        if sockets := self.list_open_sockets():
            sockets[next(self._socket_indexes) % len(sockets)].send_json(
                {
                    "type": "events_api",
                    "envelope_id": f"{delivery.payload['event_id']}-{retry_attempt}",
                    "accepts_response_payload": False,
                    "retry_attempt": retry_attempt,
                    "retry_reason": "timeout" if retry_attempt else "",
                    "payload": delivery.payload,
                }
            )

    async def _retry_delivery(self, event_id: str, delivery: _Delivery) -> None:
        with delivery.retry_scope:
            for attempt, delay_seconds in enumerate(self.behavior.retry_delays_seconds, 1):
                await trio.sleep(self.behavior.ack_timeout_seconds + delay_seconds)
                self._send_envelope(delivery, attempt)
            await trio.sleep(self.behavior.ack_timeout_seconds)
            self._pending.pop(event_id, None)
