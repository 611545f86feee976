"""The digest of a period: its most important messages, grouped by topic."""

import itertools
import sqlite3
from collections.abc import Collection, Mapping, Sequence

import attrs

from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, ResultItem
from silobuzz.domain.paging import PageCursor
from silobuzz.journal.tables import activity, listings
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.nlp.text.periods import DAY_SECONDS, Period
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.changes import ChangeTracker
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.catchup import importance, ranking
from silobuzz.services.catchup.importance import ScoredMemory
from silobuzz.services.catchup.overview import ItemGroup, Overview, build_overview
from silobuzz.services.catchup.ranking import Entry
from silobuzz.services.catchup.scopes import DigestScope

PAGE_LENGTH = 10
_DEFAULT_PERIOD_SECONDS = 7 * DAY_SECONDS
_MESSAGES_READ_MAX = 4000
_EARLIER_DECISIONS_MAX = 500
_CONTEXT_LENGTH_MAX = 40
_REPLACED_SKIPPED_MAX = 10
"""Checking an item for a successor costs a search and a model call."""


@attrs.frozen
class Digest:
    period: Period
    channels: frozenset[ChannelId]
    """The readable ones of those that were named."""
    overview: Overview


async def build_digest(
    service: RecallService,
    readers: Readers,
    scope: DigestScope,
    cursor: PageCursor,
    *,
    limit: int = PAGE_LENGTH,
    topic: str = "",
    excluded_ids: Collection[MemoryId] = (),
) -> Digest:
    """Return the page at `cursor` of what mattered in `scope`, only about `topic` if given."""
    readable = await service.prepare_read(readers)
    channels = readable & scope.channels if scope.channels else readable
    period = scope.period or await service.journal.read(
        _get_default_period, readable & scope.channels, cursor.started_at
    )
    messages, is_partial = await service.journal.read(_load_messages, channels, period)

    def rank_entries(db: sqlite3.Connection) -> list[Entry]:
        scored = [
            e for e in ranking.select_distinct(db, messages) if e.memory.id not in excluded_ids
        ]
        if topic:
            return ranking.rank_on_topic(db, service.search, scored, topic, readable)
        return ranking.rank_by_topic(db, scored, period, channels)

    ranked = await service.journal.read(rank_entries)
    remaining = [entry for entry in ranked if not cursor.has_shown(entry.scored.memory)]
    tracker = service.track_changes(readable)
    page = await _select_page(tracker, remaining, limit)
    predecessors = await _find_earlier_versions(tracker, page, channels)
    contexts = await service.journal.read(
        lambda db: {item.memory.id: ranking.find_context(db, entry) for entry, item in page}
    )
    overview = await build_overview(
        service,
        readers,
        _group_page(page, predecessors, contexts),
        has_more=len(remaining) > len(page),
        is_partial=is_partial,
        context=[entry.scored.memory for entry in remaining[:_CONTEXT_LENGTH_MAX]],
    )
    return Digest(period, readable & scope.channels, overview)


def _get_default_period(db: sqlite3.Connection, named: Collection[ChannelId], now: int) -> Period:
    """Return the last week, or the last week with messages if the `named` channels were quiet."""
    end = now + OVERLAP_SECONDS  # A sender's clock may be fast.
    newest = activity.list_newest(db, named, Period(0, end), 1)
    is_quiet = newest and newest[0].created_at < now - _DEFAULT_PERIOD_SECONDS
    start = (newest[0].created_at if is_quiet else now) - _DEFAULT_PERIOD_SECONDS
    return Period(max(start, 0), end)


def _load_messages(
    db: sqlite3.Connection, channels: ReadableChannels, period: Period
) -> tuple[list[ScoredMemory], bool]:
    """Return the memories of `period`, newest first, and whether the oldest are only decisions."""
    positions = activity.list_newest_positions(
        db, channels, (period.end, 0), _MESSAGES_READ_MAX, period.start
    )
    scored = importance.load_scores(db, [seq for _, seq in positions])
    if is_partial := len(positions) == _MESSAGES_READ_MAX:
        earlier = Period(period.start, positions[-1][0])
        decisions = listings.iterate_by_kind(db, Kind.DECISION, channels, earlier)
        scored += importance.score_individually(
            db, list(itertools.islice(decisions, _EARLIER_DECISIONS_MAX))
        )
    events = {entry.memory.event for entry in scored if entry.memory.origin is Origin.MESSAGE}
    return importance.add_attention(
        [
            e
            for e in scored
            if e.memory.origin is not Origin.STATEMENT or e.memory.event not in events
        ]
    ), is_partial


async def _select_page(
    tracker: ChangeTracker, remaining: Sequence[Entry], limit: int
) -> list[tuple[Entry, ResultItem]]:
    """Return the first `limit` entries. A replaced one yields its position to its successor."""
    queue = {entry.scored.memory: entry for entry in remaining}
    current: list[tuple[Entry, ResultItem]] = []
    replaced: list[tuple[Entry, ResultItem]] = []
    while queue and len(current) < limit and len(replaced) < _REPLACED_SKIPPED_MAX:
        for item in await tracker.annotate(list(itertools.islice(queue, limit - len(current)))):
            entry, successor = queue.pop(item.memory), item.replaced_by
            (replaced if successor else current).append((entry, item))
            if successor and successor in queue:
                queue = {successor: queue[successor]} | queue
    return [*current, *replaced][:limit]


async def _find_earlier_versions(
    tracker: ChangeTracker, page: Sequence[tuple[Entry, ResultItem]], channels: ReadableChannels
) -> dict[MemoryId, Memory]:
    """Map each change in `page` to what it replaced, unless the page has that anyway."""
    changes = [item.memory for entry, item in page if entry.scored.is_change]
    listed = {item.memory for _, item in page}
    links = {
        older: newer
        for older, newer in reversed(await tracker.find_predecessors(changes))
        if older not in listed and older.channel in channels
    }
    return {newer.id: older for older, newer in links.items()}


def _group_page(
    page: Sequence[tuple[Entry, ResultItem]],
    predecessors: Mapping[MemoryId, Memory],
    contexts: Mapping[MemoryId, tuple[Memory, ...]],
) -> list[ItemGroup]:
    """Return the topics in order of rank. Each has its latest message first."""
    members: dict[str, list[tuple[Entry, ResultItem]]] = {}
    for entry, item in sorted(page, key=lambda pair: not pair[0].has_topic):
        members.setdefault(entry.title, []).append((entry, item))
    groups = []
    for title, pairs in members.items():
        items = []
        for _, item in sorted(pairs, key=lambda pair: -pair[1].memory.created_at):
            if older := predecessors.get(item.memory.id):
                items += [item, ResultItem(older, replaced_by=item.memory)]
            else:
                items.append(attrs.evolve(item, support=contexts[item.memory.id]))
        groups.append(ItemGroup(title, items, pairs[0][0].title_sources))
    return groups
