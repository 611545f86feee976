"""The relay's protocol handler for one client connection."""

import functools
import secrets
from typing import Any

import trio

from silobuzz.common.json_codec import from_json
from silobuzz.domain.ids import UserId
from silobuzz.testing.relay._filters import Filter, RequestRejected, StoredEvent, parse_filters
from silobuzz.testing.relay._live import Subscription, get_live_routes
from silobuzz.testing.relay._login import Banned, admit_signer, check_login
from silobuzz.testing.relay._quotas import Throttled
from silobuzz.testing.relay._reads import query_history
from silobuzz.testing.relay._socket import Socket
from silobuzz.testing.relay._state import RelayState
from silobuzz.testing.relay._writes import write_event
from silobuzz.transports.buzz.events import Event, parse_event

SUBSCRIPTIONS_MAX = 1024
NAME_BYTES_MAX = 256


class ClientSession:
    def __init__(self, socket: Socket, state: RelayState, relay_url: str) -> None:
        self._socket = socket
        self._state = state
        self._relay_url = relay_url
        self._challenge = secrets.token_hex(32)
        self._tried_login = False
        self._key: UserId | None = None
        self._subscriptions: dict[str, Subscription] = {}

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as nursery:
                if not self._state.behavior.late_challenge:
                    self._socket.send_json("AUTH", self._challenge)
                    nursery.start_soon(self._enforce_login_deadline)
                await self._socket.run(self._on_message)
                nursery.cancel_scope.cancel()
        finally:
            for name in list(self._subscriptions):
                self._remove_subscription(name)

    async def _enforce_login_deadline(self) -> None:
        await trio.sleep(self._state.behavior.auth_seconds)
        if not self._key and not self._state.faults.silent:
            self._socket.close()

    def _on_message(self, text: str) -> None:
        try:
            self._dispatch_frame(from_json(text))
        except ValueError as error:
            self._send_rejection("NOTICE", reason=f"invalid message: {error}")
        self._state.notify_change()

    def _dispatch_frame(self, frame: Any) -> None:
        match frame:
            case ["AUTH", raw_event]:
                self._on_login(parse_event(raw_event))
            case ["EVENT", raw_event]:
                self._handle_event(parse_event(raw_event))
            case ["REQ", str(name), *raw_filters] if 1 <= len(name.encode()) <= NAME_BYTES_MAX:
                supports_before_id = self._state.behavior.supports_before_id
                self._on_request(
                    name, parse_filters(raw_filters, supports_before_id=supports_before_id)
                )
            case ["CLOSE", str(name)]:
                self._remove_subscription(name)
            case _:
                raise ValueError("unknown verb, or a bad subscription id")

    def _on_login(self, login: Event) -> None:
        try:
            if self._tried_login:
                outcome = "already authenticated" if self._key else "authentication already failed"
                raise RequestRejected(f"auth-required: {outcome}")
            self._tried_login = True
            check_login(login, self._challenge, self._relay_url)
            admit_signer(self._state, login)
        except RequestRejected as error:
            self._send_rejection("OK", login.id, False, reason=str(error))
            if isinstance(error, Banned):
                self._socket.close()
        else:
            self._key = login.pubkey
            self._socket.send_json("OK", login.id, True, "")

    def _handle_event(self, event: Event) -> None:
        state = self._state
        try:
            response = [
                "OK",
                event.id,
                True,
                write_event(state, self._require_authentication(), event),
            ]
        except RequestRejected as error:
            state.rejections.append(reason := str(error))
            uses_notice = isinstance(error, Throttled) and state.behavior.throttles_by_notice
            response = ["NOTICE", reason] if uses_notice else ["OK", event.id, False, reason]
        if not state.faults.should_inject(state.faults.drop_ok):
            self._socket.send_json(*response)

    def _on_request(self, name: str, filters: list[Filter]) -> None:
        state = self._state
        state.request_count += 1
        if not self._key:
            self._socket.send_json("NOTICE", "auth-required: authenticate before subscribing")
        try:
            reader = self._require_authentication()
            state.quota_tracker.consume_quota(reader, "requests", state.behavior.request_quota)
            self._remove_subscription(name)
            if len(self._subscriptions) == SUBSCRIPTIONS_MAX:
                raise RequestRejected("error: too many subscriptions")
            stored = query_history(state, reader, filters)
        except RequestRejected as error:
            self._send_rejection("CLOSED", name, reason=str(error))
        else:
            self._send_history(self._add_subscription(reader, name, filters), stored)

    def _send_history(self, subscription: Subscription, stored: list[StoredEvent]) -> None:
        faults = self._state.faults
        if faults.should_inject(faults.fail_read):
            stored = []
        if is_truncated := faults.should_inject(faults.drop_history):
            stored = stored[: faults.rng.randint(0, len(stored))]
        if all(subscription.deliver_event(event, faults) for event in stored) and not is_truncated:
            self._socket.send_json("EOSE", subscription.name)

    def _add_subscription(self, reader: UserId, name: str, filters: list[Filter]) -> Subscription:
        can_read = functools.partial(self._state.can_read, reader)
        routes = get_live_routes(filters, self._state.behavior, can_read)
        close = functools.partial(self._close_subscription, name)
        subscription = Subscription(reader, name, routes, self._socket.send_text, close)
        self._subscriptions[name] = subscription
        self._state.subscribers.add_subscription(subscription)
        return subscription

    def _remove_subscription(self, name: str) -> None:
        if subscription := self._subscriptions.pop(name, None):
            self._state.subscribers.remove_subscription(subscription)

    def _close_subscription(self, name: str, reason: str) -> None:
        self._remove_subscription(name)
        self._socket.send_json("CLOSED", name, reason)

    def _require_authentication(self) -> UserId:
        if self._key:
            return self._key
        if self._state.behavior.late_challenge:
            self._socket.send_json("AUTH", self._challenge)
        raise RequestRejected("auth-required: not authenticated")

    def _send_rejection(self, *frame: object, reason: str) -> None:
        self._state.rejections.append(reason)
        self._socket.send_json(*frame, reason)
