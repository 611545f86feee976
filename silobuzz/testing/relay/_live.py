"""Routing new events to subscriptions. Channel events and global events are routed apart."""

from collections.abc import Callable, Collection, Iterator, Sequence

import attrs

from silobuzz.common.json_codec import to_json
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.testing.relay._behavior import Behavior, Faults
from silobuzz.testing.relay._channel import DESCRIPTION_KINDS
from silobuzz.testing.relay._filters import Filter, StoredEvent

Routes = dict[ChannelId | None, list[Filter]]
"""The filters that are live in each channel. The key None is for global events."""


@attrs.define(eq=False)
class Subscription:
    reader: UserId
    name: str
    routes: Routes
    send: Callable[[str], bool]
    close: Callable[[str], None]
    """Ends the subscription, and sends the given reason to the client."""
    _frame_prefix: str = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._frame_prefix = f'["EVENT",{to_json(self.name).decode()},'

    def deliver_event(self, stored: StoredEvent, faults: Faults) -> bool:
        """Queue `stored` for the client. Return False if its queue is full."""
        frame = f"{self._frame_prefix}{stored.json}]"
        return self.send(frame) and (not faults.should_inject(faults.repeat) or self.send(frame))


class Subscribers:
    def __init__(self) -> None:
        # Dicts as ordered sets, so that a run with the same faults is deterministic.
        self._by_channel: dict[ChannelId | None, dict[Subscription, None]] = {}

    def add_subscription(self, subscription: Subscription) -> None:
        for channel in subscription.routes:
            self._by_channel.setdefault(channel, {})[subscription] = None

    def remove_subscription(self, subscription: Subscription) -> None:
        for channel in subscription.routes:
            del self._by_channel[channel][subscription]

    def list_subscriptions(self, channel: ChannelId | None) -> list[Subscription]:
        return list(self._by_channel.get(channel, ()))

    def find_matching(self, stored: StoredEvent) -> Iterator[Subscription]:
        for subscription in self.list_subscriptions(stored.channel):
            if any(
                event_filter.matches_event(stored)
                for event_filter in subscription.routes[stored.channel]
            ):
                yield subscription

    def revoke_access(self, channel: ChannelId, loses_access: Callable[[UserId], bool]) -> None:
        """A subscription to several channels is closed only when it loses the last."""
        for subscription in self.list_subscriptions(channel):
            if loses_access(subscription.reader):
                del self._by_channel[channel][subscription], subscription.routes[channel]
                if not subscription.routes:
                    subscription.close("restricted: channel access revoked")


def get_filter_channels(filters: Sequence[Filter]) -> set[ChannelId]:
    return {channel for event_filter in filters for channel in event_filter.channels or ()}


def get_described_channels(event_filter: Filter) -> list[ChannelId]:
    """Return the channels whose description `event_filter` requests by `#d`."""
    asks_for_descriptions = event_filter.kinds and event_filter.kinds <= DESCRIPTION_KINDS
    return list(map(ChannelId, event_filter.tags.get("d", ()))) if asks_for_descriptions else []


def get_live_routes(
    filters: Sequence[Filter], behavior: Behavior, can_read: Callable[[ChannelId], bool]
) -> Routes:
    # An `#h` filter is not live beside a filter without one.
    channels_live = all(event_filter.channels is not None for event_filter in filters) and (
        behavior.multi_channel_live or len(get_filter_channels(filters)) == 1
    )
    routes: Routes = {}
    for event_filter in filters:
        channels: Collection[ChannelId]
        if event_filter.channels is None:
            routes.setdefault(None, []).append(event_filter)
            channels = get_described_channels(event_filter) if behavior.metadata_live_by_d else ()
        else:
            channels = event_filter.channels if channels_live else ()
        for channel in filter(can_read, channels):
            routes.setdefault(channel, []).append(event_filter)
    return routes
