"""Reading all the stored events that match a filter, beyond the relay's limit for one read."""

from collections.abc import Awaitable, Callable

import attrs

from silobuzz.domain.ids import MessageId
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_http import Filter

_PAGE_LIMIT = 1000
_SMALLEST_RELAY_LIMIT = 500
"""A relay may silently truncate a page to this size."""


@attrs.frozen
class Listing:
    events: list[Event]
    """Not verified."""
    is_complete: bool
    """False if a page failed, or if one second holds more events than a page."""


async def list_events(read: Callable[[Filter], Awaitable[list[Event]]], query: Filter) -> Listing:
    query = {**query, "limit": _PAGE_LIMIT}
    page, is_complete = await read(query), True
    events: dict[MessageId, Event] = {event.id: event for event in page}
    until: int | None = None
    while len(page) >= _SMALLEST_RELAY_LIMIT:
        oldest = min(event.created_at for event in page)
        if until is not None and oldest > until:  # The relay ignores `until`.
            return Listing(list(events.values()), is_complete=False)
        # `until` is inclusive, so a page repeats the last second of the previous page.
        overlaps = oldest != until
        is_complete &= overlaps or len(page) not in (_SMALLEST_RELAY_LIMIT, _PAGE_LIMIT)
        until = oldest if overlaps else oldest - 1
        page = await read({**query, "until": until})
        is_complete &= bool(page) or not overlaps
        events |= {event.id: event for event in page}
    return Listing(list(events.values()), is_complete)
