"""The relay's state, and direct mutations of it that skip validation and allow any timestamp."""

import itertools
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import trio

from silobuzz.common.json_codec import to_json
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.relay._behavior import Behavior, Faults
from silobuzz.testing.relay._channel import DESCRIPTION_KINDS, HostedChannel
from silobuzz.testing.relay._filters import Filter, StoredEvent
from silobuzz.testing.relay._live import Subscribers
from silobuzz.testing.relay._quotas import QuotaTracker
from silobuzz.testing.relay._store import Store
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event, sign_event
from silobuzz.transports.buzz.keys import Keys

GLOBAL_KINDS = (
    kinds.PEOPLE | kinds.MEMBERSHIP | kinds.DOCUMENTS | {kinds.PRESENCE, kinds.REPOSITORY}
)
EPHEMERAL_KINDS = range(20_000, 30_000)

_POLL_SECONDS = 0.02


class RelayState:
    def __init__(self, behavior: Behavior) -> None:
        self.behavior = behavior
        self.faults = Faults()
        self.keys = Keys.generate()
        self.published: list[Event] = []
        """The events accepted from clients, in order."""
        self.rejections: list[str] = []
        """The reason of each rejection sent to a client."""
        self.request_count = 0
        self.channels: dict[ChannelId, HostedChannel] = {}
        self.admitted: set[UserId] = set()
        self.banned: set[UserId] = set()
        self.owners: dict[UserId, UserId] = {}
        self.store = Store()
        self.subscribers = Subscribers()
        self.quota_tracker = QuotaTracker()
        self._nonces = itertools.count()
        self._waiters = trio.lowlevel.ParkingLot()

    def create_user(self, name: str, keys: Keys | None = None) -> Keys:
        """Create a workspace member with a profile, and return its keys."""
        keys = keys or Keys.generate()
        self.admit_key(keys.public)
        self.accept_event(sign_event(keys, kinds.PROFILE, to_json({"display_name": name}).decode()))
        return keys

    def admit_key(self, key: UserId) -> None:
        self.admitted.add(key)
        self._publish_members()

    def remove_from_workspace(self, key: UserId) -> None:
        """Changes the kind 13534 list and no channel roster."""
        self.admitted.remove(key)
        self._publish_members()

    def create_channel(
        self,
        name: str,
        members: Mapping[UserId, str],
        *,
        private: bool = False,
        type: str = "stream",
        unlisted: bool = False,
        channel_id: ChannelId | None = None,
        ttl_seconds: int | None = None,
    ) -> ChannelId:
        channel = channel_id or ChannelId(str(uuid.uuid4()))
        self.channels[channel] = HostedChannel(
            channel,
            name,
            type,
            dict(members),
            private or type == "dm",
            unlisted,
            ttl_seconds=ttl_seconds,
        )
        self._publish_description(channel)
        for key in members:
            self._publish_membership_change(kinds.MEMBER_ADDED, "member_added", channel, key)
        return channel

    def add_member(
        self, channel: ChannelId, key: UserId, role: str = "member", *, notify: bool = True
    ) -> None:
        """Without `notify`, only reading the member list again reveals the change."""
        self.channels[channel].roles[key] = role
        if notify:
            self._publish_system_message(channel, "member_joined", target=key)
        self._publish_description(channel, deliver=notify)
        if notify:
            self._publish_membership_change(kinds.MEMBER_ADDED, "member_added", channel, key)

    def remove_member(self, channel: ChannelId, key: UserId, *, notify: bool = True) -> None:
        """Whether subscriptions get CLOSED is up to `Behavior.closes_on_removal` alone."""
        del self.channels[channel].roles[key]
        if self.behavior.closes_on_removal:
            self.subscribers.revoke_access(channel, lambda reader: reader == key)
        if notify:
            self._publish_system_message(channel, "member_removed", target=key)
        self._publish_description(channel, deliver=notify)
        if notify:
            self._publish_membership_change(kinds.MEMBER_REMOVED, "member_removed", channel, key)

    def leave_channel(self, channel: ChannelId, key: UserId, *, at: float | None = None) -> None:
        """Remove `key` at its own request, as when a person hangs up a huddle."""
        del self.channels[channel].roles[key]
        notice = to_json({"type": "member_left", "actor": key}).decode()
        self.accept_event(sign_event(self.keys, kinds.SYSTEM, notice, [["h", channel]], at=at))
        self._publish_description(channel)
        self._publish_membership_change(kinds.MEMBER_REMOVED, "member_removed", channel, key)

    def set_private(self, channel: ChannelId, private: bool) -> None:
        self.channels[channel].private = private
        self.subscribers.revoke_access(channel, lambda reader: not self.can_read(reader, channel))
        self._publish_system_message(channel, "visibility_changed")
        self._publish_description(channel)

    def archive_channel(self, channel: ChannelId, archived: bool = True) -> None:
        self.channels[channel].archived = archived
        self._publish_system_message(
            channel, "channel_archived" if archived else "channel_unarchived"
        )
        self._publish_description(channel)
        if not archived:
            for key in self.channels[channel].roles:
                self._publish_membership_change(kinds.MEMBER_ADDED, "member_added", channel, key)
        elif self.behavior.archiving_closes_subscriptions:
            self.subscribers.revoke_access(channel, lambda _: True)

    def delete_channel(self, channel: ChannelId, *, notify: bool = False) -> None:
        """Buzz sends no 44101, CLOSED or 40099. With `notify`, subscribers get the 40099."""
        for description in self.list_events(channel, DESCRIPTION_KINDS):
            self.store.remove_event(description.id)
        self._publish_system_message(channel, "channel_deleted", deliver=notify)
        del self.channels[channel]

    def post_message(
        self,
        keys: Keys,
        channel: ChannelId,
        text: str,
        *,
        kind: int = kinds.MESSAGE,
        tags: Iterable[Sequence[str]] = (),
        at: float | None = None,
    ) -> Event:
        """Sign and store a message. Identical arguments within one second yield the same event."""
        event = sign_event(keys, kind, text, [["h", channel], *tags], at=at)
        self.accept_event(event, channel)
        return event

    def accept_event(
        self, event: Event, channel: ChannelId | None = None, *, deliver: bool = True
    ) -> None:
        """Store `event`, apply it if it is a deletion, and deliver it to subscribers."""
        channel = channel or self.get_event_channel(event)
        ephemeral = event.kind in EPHEMERAL_KINDS
        stored = (
            StoredEvent.from_event(event, channel)
            if ephemeral
            else self.store.add_event(event, channel)
        )
        if not stored:
            return
        if deliver:
            self._deliver_event(stored)
        if event.kind in kinds.DELETIONS and (target := event.get_tag_value("e")):
            self.store.remove_event(target)
            if channel and event.kind == kinds.MODERATED_DELETION:
                details = {"actor": event.pubkey, "target_event_id": target}
                self._publish_system_message(channel, "message_deleted", deliver=deliver, **details)
        elif event.kind == kinds.DELETION and (address := event.get_tag_value("a")):
            addressed = self.store.get_addressed_event(address)
            if addressed and addressed.event.created_at <= event.created_at:
                self.store.remove_event(addressed.id)
        self.notify_change()

    def send_live(self, event: Event, channel: ChannelId) -> None:
        """Deliver `event` to subscribers without validating or storing it."""
        self._deliver_event(StoredEvent.from_event(event, channel))

    def list_events(
        self, channel: ChannelId | None, of_kinds: Collection[int] | None = None
    ) -> list[Event]:
        """Return the stored events of `channel`, oldest first, including the relay's own."""
        event_filter = Filter(kinds=None if of_kinds is None else frozenset(of_kinds))
        return [stored.event for stored in self.store.iterate_matching(event_filter, [channel])][
            ::-1
        ]

    def is_listening(self, key: UserId, channel: ChannelId) -> bool:
        """Return whether a new message in `channel` would be delivered to `key`."""
        return self.can_read(key, channel) and any(
            # A page of history is a subscription too, for a moment.
            event_filter.until is None
            and (event_filter.kinds is None or kinds.MESSAGE in event_filter.kinds)
            for subscription in self.subscribers.list_subscriptions(channel)
            if subscription.reader == key
            for event_filter in subscription.routes[channel]
        )

    async def wait_until(
        self, predicate: Callable[[], object], seconds: float = WAIT_SECONDS
    ) -> None:
        """Wait until `predicate` returns a true value. Raises `TimeoutError`."""
        deadline = trio.current_time() + seconds
        await trio.lowlevel.checkpoint()
        while not predicate():
            if trio.current_time() >= deadline:
                raise TimeoutError(f"the condition did not hold within {seconds} s")
            with trio.move_on_after(_POLL_SECONDS):
                await self._waiters.park()

    def notify_change(self) -> None:
        if self._waiters:
            self._waiters.unpark_all()

    def can_read(self, key: UserId, channel: ChannelId) -> bool:
        return channel in self.channels and self.channels[channel].is_readable_by(key)

    def get_event_channel(self, event: Event) -> ChannelId | None:
        """Return the channel of `event`, or of its target if it has no `h` tag, like a reaction."""
        if event.kind in GLOBAL_KINDS:
            return None
        if channel_id := event.get_tag_value("d" if event.kind in DESCRIPTION_KINDS else "h"):
            return ChannelId(channel_id)
        target = self.store.get_event(event.get_tag_value("e"))
        return target.channel if target else None

    def _publish_members(self) -> None:
        if self.behavior.closed_relay:
            for previous in self.list_events(None, {kinds.WORKSPACE_MEMBERS}):
                self.store.remove_event(previous.id)
            tags = [["member", key, "member"] for key in sorted(self.admitted)]
            self.accept_event(self._sign_unique_event(kinds.WORKSPACE_MEMBERS, {}, tags))

    def _deliver_event(self, stored: StoredEvent) -> None:
        for subscription in self.subscribers.find_matching(stored):
            allowed = not stored.channel or self.can_read(subscription.reader, stored.channel)
            if allowed and not self.faults.should_inject(self.faults.drop_live):
                subscription.deliver_event(stored, self.faults)

    def _publish_description(self, channel: ChannelId, *, deliver: bool = True) -> None:
        hosted = self.channels[channel]
        # A replacement must be newer, even when the last change was in this same second.
        hosted.described_at = at = max(int(time.time()), hosted.described_at + 1)
        for kind, tags in hosted.build_description(self.behavior).items():
            self.accept_event(sign_event(self.keys, kind, tags=tags, at=at), deliver=deliver)

    def _publish_system_message(
        self, channel: ChannelId, change_type: str, *, deliver: bool = True, **details: str
    ) -> None:
        notice = self._sign_unique_event(
            kinds.SYSTEM, {"type": change_type, **details}, [["h", channel]]
        )
        self.accept_event(notice, deliver=deliver)

    def _publish_membership_change(
        self, kind: int, change_type: str, channel: ChannelId, key: UserId
    ) -> None:
        content = {"type": change_type, "channel_id": channel}
        self.accept_event(self._sign_unique_event(kind, content, [["p", key], ["h", channel]]))

    def _sign_unique_event(
        self, kind: int, content: Mapping[str, str], tags: list[list[str]]
    ) -> Event:
        """Sign an event with a nonce, so that a change repeated within a second has a new id."""
        text = to_json({"actor": self.keys.public, **content}).decode()
        # A later `created_at` would instead sort the notice after the replies to it.
        return sign_event(self.keys, kind, text, [*tags, ["nonce", str(next(self._nonces))]])
