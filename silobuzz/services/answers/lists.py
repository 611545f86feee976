"""Lists and histories for a given set of readers."""

import itertools
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import attrs

from silobuzz.domain.audience import InChannel, Readers
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.journal.tables import listings
from silobuzz.nlp.text.periods import Period
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.changes import HISTORY_STEPS_MAX
from silobuzz.services.answers.recall import RecallResult, RecallService, filter_offered
from silobuzz.services.answers.remote_reader import RemoteResult

_ITEMS_SCANNED_MAX = 2000

type _Query = Callable[[sqlite3.Connection, ReadableChannels], Iterable[Memory]]


@attrs.frozen
class ListPage:
    result: RecallResult
    next_token: str | None

    @classmethod
    def from_result(cls, result: RecallResult, cursor: PageCursor) -> Self:
        """For a list whose next page omits what `cursor` and `result` have shown."""
        has_more = result.has_more and bool(result.items)
        return cls(result, cursor.get_next_token(result.items, has_more=has_more))


async def list_latest(
    service: RecallService,
    readers: Readers,
    limit: int = 10,
    memory_filter: MemoryFilter = NO_FILTER,
    cursor: PageCursor = FIRST_PAGE,
) -> RecallResult:
    """Return the newest matches of `memory_filter`: by default, a channel's own."""
    offered = await service.remote.list_recent(readers) if service.remote else None
    if memory_filter.channels is None and isinstance(readers, InChannel):
        memory_filter = attrs.evolve(memory_filter, channels=frozenset({readers.channel}))

    def select_newest_memories(db: sqlite3.Connection, readable: ReadableChannels) -> list[Memory]:
        channels = memory_filter.narrow_channels(readable)
        stored = listings.list_latest(db, channels, cursor.shown_count + limit + 1, memory_filter)
        remote = filter(memory_filter.matches, filter_offered(offered, channels))
        found = cursor.omit_shown([*stored, *remote])
        return sorted(found, key=lambda memory: -memory.created_at)

    return await _build_list(service, readers, select_newest_memories, limit, offered)


async def list_by_kind(
    service: RecallService,
    readers: Readers,
    kind: Kind,
    period: Period = listings.ALL_TIME,
    limit: int = 15,
    cursor: PageCursor = FIRST_PAGE,
    memory_filter: MemoryFilter = NO_FILTER,
) -> RecallResult:
    """Return the memories of `kind` from `period`, newest first."""
    return await _build_list(
        service,
        readers,
        lambda db, readable: cursor.omit_shown(
            listings.iterate_by_kind(db, kind, readable, period, memory_filter)
        ),
        limit,
    )


async def list_newest_by_kind(
    service: RecallService,
    readers: Readers,
    kinds: Sequence[Kind],
    limit_per_kind: int,
    is_relevant: Callable[[Memory], bool],
) -> RecallResult:
    """Return the relevant ones among the newest of each of `kinds`, except closed action items."""
    offered = await service.remote.list_recent(readers) if service.remote else None

    def select_newest_memories(
        db: sqlite3.Connection, readable: ReadableChannels
    ) -> Iterable[Memory]:
        for kind in kinds:
            yield from itertools.islice(
                listings.iterate_by_kind(db, kind, readable), limit_per_kind
            )
        yield from (memory for memory in filter_offered(offered, readable) if memory.kind in kinds)

    def select_relevant(db: sqlite3.Connection, readable: ReadableChannels) -> Iterable[Memory]:
        return filter(is_relevant, select_newest_memories(db, readable))

    return await _build_list(service, readers, select_relevant, _ITEMS_SCANNED_MAX, offered)


async def get_history(
    service: RecallService, readers: Readers, memory: Memory, steps_max: int = HISTORY_STEPS_MAX
) -> RecallResult:
    """Return `memory` and up to `steps_max` versions on either side of it, newest first."""
    tracker = service.track_changes(await service.prepare_read(readers))
    newest_first = (await tracker.get_history(memory, steps_max))[::-1]
    pairs = zip(newest_first, [None, *newest_first], strict=False)
    return await service.build_result(
        readers, [ResultItem(old, replaced_by=new) for old, new in pairs]
    )


async def find_conflicts(service: RecallService, readers: Readers, note: Memory) -> RecallResult:
    """Return the memories that a new `note` changes."""
    tracker = service.track_changes(await service.prepare_read(readers))
    links = await tracker.find_predecessors([note])
    return await service.build_result(
        readers, [ResultItem(old, replaced_by=note) for old, _ in links]
    )


async def _build_list(
    service: RecallService,
    readers: Readers,
    query: _Query,
    limit: int,
    offered: RemoteResult | None = None,
) -> RecallResult:
    readable = await service.prepare_read(readers)
    found = await service.journal.read(
        lambda db: list(itertools.islice(query(db, readable), limit + 1))
    )
    items = await service.track_changes(readable).annotate(found[:limit])
    return attrs.evolve(
        await service.build_result(readers, items, offered), has_more=len(found) > limit
    )
