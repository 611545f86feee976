"""Authorizing and running history queries."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.testing.relay._filters import Filter, RequestRejected, StoredEvent
from silobuzz.testing.relay._live import get_described_channels, get_filter_channels
from silobuzz.testing.relay._state import RelayState

_GATED_EVEN_BY_ID = frozenset({30622, 44200})
_GATED = _GATED_EVEN_BY_ID | {44100, 44101, 1059, 24200}
_AUTHOR_ONLY = frozenset({30300, 30350, 30179})
_ENGRAM = 30174


def query_history(
    state: RelayState, reader: UserId, filters: Sequence[Filter]
) -> list[StoredEvent]:
    """Return each filter's matches, newest first, without duplicates. Raises `Refused`."""
    _check_access(state, reader, filters)
    pages = (_read_page(state, reader, event_filter) for event_filter in filters)
    return list(dict.fromkeys(itertools.chain.from_iterable(pages)))


def _check_access(state: RelayState, reader: UserId, filters: Sequence[Filter]) -> None:
    channel_limit = state.behavior.channels_per_request_max
    if (
        channel_limit is not None
        and sum(len(event_filter.channels or ()) for event_filter in filters) > channel_limit
    ):
        raise RequestRejected("restricted: too many explicit channels")
    requested = get_filter_channels(filters)
    scoped = all(event_filter.channels for event_filter in filters)
    if scoped and not any(state.can_read(reader, channel) for channel in requested):
        raise RequestRejected("restricted: not a channel member")
    if not (scoped and len(requested) == 1):
        for event_filter in filters:
            _check_kind_restrictions(event_filter, reader)


def _check_kind_restrictions(event_filter: Filter, reader: UserId) -> None:
    only_reader = frozenset({reader})
    to_reader, by_reader = (
        event_filter.tags.get("p") == only_reader,
        event_filter.authors == only_reader,
    )
    requested_kinds = event_filter.kinds or frozenset()
    if event_filter.ids:
        gated = bool(requested_kinds & _GATED_EVEN_BY_ID)
    else:
        gated = event_filter.kinds is None or bool(requested_kinds & _GATED)
    if gated and not to_reader:
        raise RequestRejected("restricted: p-gated events require #p matching your pubkey")
    if _ENGRAM in requested_kinds and not (to_reader or by_reader):
        raise RequestRejected("restricted: agent-engram reads require authors=[self] or #p=[self]")
    if requested_kinds & _AUTHOR_ONLY and not by_reader:
        raise RequestRejected("restricted: author-only kinds require authors=[self]")


def _read_page(state: RelayState, reader: UserId, event_filter: Filter) -> Iterator[StoredEvent]:
    """Some conditions apply only after the limit, so a short page does not prove the end."""
    behavior = state.behavior
    are_channels_indexed = behavior.multi_channel_live or len(event_filter.channels or ()) == 1
    indexed_filter = attrs.evolve(
        event_filter,
        channels=event_filter.channels if are_channels_indexed else None,
        tags={
            name: values
            for name, values in event_filter.tags.items()
            if _is_indexed(event_filter, name)
        },
    )
    limit = (
        behavior.page_max
        if event_filter.limit is None
        else min(event_filter.limit, behavior.page_max)
    )
    matches = state.store.iterate_matching(
        indexed_filter, _select_channels(state, reader, indexed_filter)
    )
    page = itertools.islice(matches, limit)
    return page if indexed_filter == event_filter else filter(event_filter.matches_event, page)


def _is_indexed(event_filter: Filter, tag: str) -> bool:
    if tag == "d" and event_filter.kinds:
        return all(30_000 <= kind < 40_000 for kind in event_filter.kinds)
    return tag == "e" or (tag == "p" and len(event_filter.tags[tag]) == 1)


def _select_channels(
    state: RelayState, reader: UserId, event_filter: Filter
) -> Collection[ChannelId | None]:
    if requested := event_filter.channels or get_described_channels(event_filter):
        return {channel for channel in requested if state.can_read(reader, channel)}
    channels = state.channels.values()
    return {None, *(channel.id for channel in channels if channel.is_listed_for(reader))}
