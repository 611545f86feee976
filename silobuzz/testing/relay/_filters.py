"""NIP-01 filters with Buzz's cursor, and the form of an event that they are matched against."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.transports.buzz.events import Event, parse_event

FILTERS_MAX = 10
_ID_BITS = 256
_TIMESTAMP_MAX = 2**63


class RequestRejected(Exception):
    """A rejected request. The message is sent to the client as the reason."""


def get_sort_key(created_at: int, event_id: str) -> int:
    """Return a key whose descending order is history's: newest first, then lowest id first."""
    return ((created_at + 1) << _ID_BITS) - 1 - int(event_id, 16)


@attrs.frozen(eq=False)
class StoredEvent:
    """An event serialised once. Tags and content are kept only in that form, to save memory."""

    id: MessageId
    pubkey: UserId
    kind: int
    position: int
    channel: ChannelId | None
    json: str

    @classmethod
    def from_event(cls, event: Event, channel: ChannelId | None) -> Self:
        sort_key, json = get_sort_key(event.created_at, event.id), to_json(event.to_wire()).decode()
        return cls(event.id, event.pubkey, event.kind, sort_key, channel, json)

    @property
    def event(self) -> Event:
        return parse_event(from_json(self.json))


@attrs.frozen
class Filter:
    ids: frozenset[MessageId] | None = None
    authors: frozenset[UserId] | None = None
    kinds: frozenset[int] | None = None
    channels: frozenset[ChannelId] | None = None
    tags: Mapping[str, frozenset[str]] = attrs.Factory(dict)
    """Every tag condition but `#h`."""
    since: int = 0
    until: int | None = None
    before_id: str | None = None
    limit: int | None = None

    @property
    def positions(self) -> range:
        until = _TIMESTAMP_MAX if self.until is None else self.until
        end = get_sort_key(until, self.before_id) if self.before_id else (until + 1) << _ID_BITS
        return range(self.since << _ID_BITS, end)

    def matches_event(self, stored: StoredEvent) -> bool:
        return (
            (self.kinds is None or stored.kind in self.kinds)
            and (self.channels is None or stored.channel in self.channels)
            and (self.authors is None or stored.pubkey in self.authors)
            and (self.ids is None or stored.id in self.ids)
            and stored.position in self.positions
            and (not self.tags or self._matches_tags(stored.event))
        )

    def _matches_tags(self, event: Event) -> bool:
        return all(
            not values.isdisjoint(event.get_tag_values(name)) for name, values in self.tags.items()
        )


def parse_filters(raw_filters: Any, *, supports_before_id: bool) -> list[Filter]:
    """Raises `ValueError` if `raw_filters` is not a list of valid filters."""
    if not isinstance(raw_filters, list) or not 1 <= len(raw_filters) <= FILTERS_MAX:
        raise ValueError(f"expected 1 to {FILTERS_MAX} filters")
    return [_parse_filter(raw_filter, supports_before_id) for raw_filter in raw_filters]


def _parse_filter(raw_filter: Any, supports_before_id: bool) -> Filter:
    if not isinstance(raw_filter, dict):
        raise ValueError("a filter must be an object")
    before_id = raw_filter.get("before_id") if supports_before_id else None
    if before_id is not None and not (is_hex_id(str(before_id)) and "until" in raw_filter):
        raise ValueError("before_id must be an event id, and needs until")
    tag_names = [name for name in raw_filter if name.startswith("#") and name != "#h"]
    return Filter(
        ids=_parse_set(raw_filter, "ids", str),
        authors=_parse_set(raw_filter, "authors", str),
        kinds=_parse_set(raw_filter, "kinds", int),
        channels=_parse_set(raw_filter, "#h", str),
        tags={name[1:]: _parse_set(raw_filter, name, str) or frozenset() for name in tag_names},
        since=_parse_unsigned(raw_filter, "since") or 0,
        until=_parse_unsigned(raw_filter, "until"),
        before_id=before_id,
        limit=_parse_unsigned(raw_filter, "limit"),
    )


def _parse_set(raw_filter: Mapping[str, Any], name: str, item_type: type) -> frozenset[Any] | None:
    if (items := raw_filter.get(name)) is None:
        return None
    if not isinstance(items, list) or any(type(item) is not item_type for item in items):
        raise ValueError(f"{name} must be a list of {item_type.__name__}")
    return frozenset(items)


def _parse_unsigned(raw_filter: Mapping[str, Any], name: str) -> int | None:
    number = raw_filter.get(name)
    if number is None or (type(number) is int and number >= 0):
        return number
    raise ValueError(f"{name} must be a whole number")
