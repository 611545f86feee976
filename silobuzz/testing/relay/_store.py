"""Stored events, in one sorted list per channel and kind, so that paging is a binary search."""

import bisect
import heapq
import operator
from collections.abc import Collection, Iterator

from silobuzz.domain.ids import ChannelId
from silobuzz.testing.relay._filters import Filter, StoredEvent
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event

_get_position = operator.attrgetter("position")


class Store:
    def __init__(self) -> None:
        self._partitions: dict[ChannelId | None, dict[int, list[StoredEvent]]] = {}
        self._by_id: dict[str, StoredEvent] = {}
        self._by_address: dict[tuple[object, ...], StoredEvent] = {}
        self._removed: set[str] = set()

    def get_event(self, event_id: str | None) -> StoredEvent | None:
        return self._by_id.get(event_id or "")

    def get_addressed_event(self, address: str) -> StoredEvent | None:
        """Return the current version of the global event `kind:pubkey:d`."""
        kind, *rest = address.split(":", 2)
        return self._by_address.get((int(kind), *rest)) if kind.isdecimal() else None

    def has_seen(self, event_id: str) -> bool:
        return event_id in self._by_id or event_id in self._removed

    def add_event(self, event: Event, channel: ChannelId | None) -> StoredEvent | None:
        """Store `event`. Return None if it is a duplicate, or a newer event has replaced it."""
        if self.has_seen(event.id):
            return None
        stored = StoredEvent.from_event(event, channel)
        if address := _get_replacement_key(event, channel):
            if previous := self._by_address.get(address):
                if previous.position > stored.position:
                    return None
                self.remove_event(previous.id)
            self._by_address[address] = stored
        self._by_id[event.id] = stored
        partition = self._partitions.setdefault(channel, {}).setdefault(event.kind, [])
        bisect.insort(partition, stored, key=_get_position)
        return stored

    def remove_event(self, event_id: str) -> None:
        if stored := self._by_id.pop(event_id, None):
            partition = self._partitions[stored.channel][stored.kind]
            del partition[bisect.bisect_left(partition, stored.position, key=_get_position)]
            self._removed.add(event_id)
            # A removed event must not outrank its replacement, which may have the same timestamp.
            if address := _get_replacement_key(stored.event, stored.channel):
                del self._by_address[address]

    def iterate_matching(
        self, event_filter: Filter, channels: Collection[ChannelId | None]
    ) -> Iterator[StoredEvent]:
        """Iterate over the matches in `channels`, newest first. None selects the global events."""
        if event_filter.ids is not None:
            requested = filter(None, map(self._by_id.get, event_filter.ids))
            runs = [iter([stored]) for stored in requested if stored.channel in channels]
        else:
            runs = [
                _iterate_descending(partition, event_filter.positions)
                for channel in channels
                for kind, partition in self._partitions.get(channel, {}).items()
                if event_filter.kinds is None or kind in event_filter.kinds
            ]
        return filter(
            event_filter.matches_event, heapq.merge(*runs, key=_get_position, reverse=True)
        )


def _iterate_descending(partition: list[StoredEvent], positions: range) -> Iterator[StoredEvent]:
    start = bisect.bisect_left(partition, positions.start, key=_get_position)
    stop = bisect.bisect_left(partition, positions.stop, key=_get_position)
    return map(partition.__getitem__, reversed(range(start, stop)))


def _get_replacement_key(event: Event, channel: ChannelId | None) -> tuple[object, ...] | None:
    """Return the key that all versions of a replaceable event share, or None for other kinds."""
    if event.kind == kinds.PROFILE or 10_000 <= event.kind < 20_000:
        return event.kind, event.pubkey
    if 30_000 <= event.kind < 40_000:
        # A channel's description outlives the relay key that signed it.
        return event.kind, channel or event.pubkey, event.get_tag_value("d")
    return None
