"""Retries of reads that the relay did not finish, or that failed silently."""

import functools
from collections.abc import Awaitable, Callable

from silobuzz.common.errors import Outage
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_http import Filter
from silobuzz.transports.buzz.session import ReadFailed, Session
from silobuzz.transports.retries import retry_call

SENTINEL_FILTER: Filter = {"kinds": [kinds.PROFILE, kinds.CHANNEL_METADATA], "limit": 1}


async def read_with_retries(
    session: Session, query_filter: Filter, *, background: bool = False
) -> list[Event]:
    """Return the events that match `query_filter`. Raises `Outage` if every attempt fails."""
    return await _retry_read(
        functools.partial(session.query_events, [query_filter], background=background)
    )


async def read_confirming_empty(
    session: Session, query_filter: Filter, *, background: bool = False
) -> list[Event]:
    """Like `read_with_retries`, but an empty result is reliable.

    A relay answers a failed read as it does an empty one, so the same request includes
    `SENTINEL_FILTER`, which matches an event in every workspace.
    """

    async def read_events_once() -> list[Event]:
        if not (
            events := await session.query_events(
                [query_filter, SENTINEL_FILTER], background=background
            )
        ):
            raise ReadFailed("it returns nothing at all")
        return [event for event in events if event.kind in query_filter["kinds"]]

    return await _retry_read(read_events_once)


async def _retry_read(read_events_once: Callable[[], Awaitable[list[Event]]]) -> list[Event]:
    try:
        return await retry_call(read_events_once, ReadFailed)
    except ReadFailed as failure:
        raise Outage(f"The relay does not answer reads ({failure}).") from failure
