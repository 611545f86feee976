"""Paginates through a channel's stored events, newest first.

`until` is inclusive, so each page starts with the event that the last one ended on. That overlap
distinguishes the end of history from a failed read, for which a relay also returns no events.
"""

from collections.abc import Collection, Sequence

import attrs

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_http import Filter


@attrs.frozen
class Position:
    until: int
    before_id: MessageId | None = None
    """Set inside a second that holds more than a page."""


def build_channel_filter(channel: ChannelId, since: int, limit: int) -> Filter:
    return {
        "kinds": sorted(kinds.CHANNEL_TRAFFIC),
        "#h": [channel],
        "since": since,
        "limit": limit,
    }


def build_page_filter(query: Filter, limit: int, position: Position) -> Filter:
    return {**query, "limit": limit} | attrs.asdict(position, filter=lambda _, v: v is not None)


def get_next_position(
    page: Sequence[Event],
    limit: int,
    position: Position | None,
    paged_kinds: Collection[int] = kinds.CHANNEL_TRAFFIC,
) -> Position | None:
    """Return the start of the page after `page`, or None if `page` was the last."""
    sort_keys = [(-event.created_at, event.id) for event in page if event.kind in paged_kinds]
    if len(sort_keys) < limit:
        return None
    # A page may include live events with any timestamp, so its oldest may not be its boundary.
    negated_time, last_id = sorted(sort_keys)[limit - 1]
    is_same_second = position is not None and position.until == -negated_time
    return Position(-negated_time, last_id if is_same_second else None)


def is_before_id_ignored(page: Sequence[Event], position: Position) -> bool:
    return position.before_id is not None and any(
        event.created_at == position.until and event.id <= position.before_id for event in page
    )
