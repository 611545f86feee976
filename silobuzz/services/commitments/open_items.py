"""The action items and blockers that are still open, for a given set of readers."""

import itertools
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence

import attrs

from silobuzz.domain.audience import Readers
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Commitment, Kind, Memory, MemoryId, ResultItem
from silobuzz.journal.tables import encodings, listings, work_items
from silobuzz.journal.tables.work_items import BLOCKER_PROBABILITY_MIN, list_item_texts, scan_items
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallResult, RecallService
from silobuzz.services.commitments.states import CommitmentReader

ITEMS_SCANNED_MAX = 2000
_BLOCKERS_SCANNED_MAX = 500
_WINDOW_COUNT_MAX = 4
"""Older windows are read only while the page is not full."""
_BATCH_SIZE = 16
_REPLACED_ITEMS_SKIPPED_MAX = 30
"""Checking an item for a successor costs a search and a model call."""

type _CandidateReader = Callable[[sqlite3.Connection, CommitmentReader, int], list[Memory] | None]
"""Returns the candidates of the window with that index, newest window first, or None at the end."""

type _Selector = Callable[[CommitmentReader, Sequence[Memory]], list[ResultItem]]


async def list_open_items(
    service: RecallService,
    readers: Readers,
    owner: UserId | None = None,
    limit: int = 15,
    *,
    is_relevant: Callable[[Memory], bool] = lambda _: True,
    memory_filter: MemoryFilter = NO_FILTER,
    ids: Collection[MemoryId] | None = None,
) -> RecallResult:
    """Return the action items that are neither done nor replaced, of `owner` if given.

    Overdue items lead, then those with a due date, then the newest. `is_relevant` restricts them
    to a topic, a channel or a period, and runs in a worker thread. `ids` need no scan.
    """
    oldest_position: int | None = None

    def find_owned_ids(
        db: sqlite3.Connection, reader: CommitmentReader, owner: UserId, count: int
    ) -> set[MemoryId] | None:
        """Return those of the next `count` items that `owner` may have, or None at the end."""
        nonlocal oldest_position
        if oldest_position is None:
            if not (texts := list_item_texts(db, readable, memory_filter, count)):
                return None
            oldest_position = work_items.pack_position(texts[-1].created_at, texts[-1].seq)
            return reader.narrow_by_owner(texts, owner, includes_continued=False)
        # Searching older windows for handovers to `owner` would take seconds.
        query = reader.owners.build_query(owner)
        scan = scan_items(
            db, readable, memory_filter, before=oldest_position, limit=count, owner=query
        )
        if not scan.row_count:
            return None
        oldest_position = scan.oldest_position
        return {item.id for item in reader.owners.filter_owned(scan.matches, owner)}

    def list_candidates(
        db: sqlite3.Connection, reader: CommitmentReader, window_index: int
    ) -> list[Memory] | None:
        bounds, window_ids = _get_window_bounds(ITEMS_SCANNED_MAX, window_index), ids
        if owner and ids is None:
            if (window_ids := find_owned_ids(db, reader, owner, bounds[1] - bounds[0])) is None:
                return None
            bounds = 0, len(window_ids)
        newest = listings.iterate_by_kind(
            db, Kind.ACTION_ITEM, readable, memory_filter=memory_filter, ids=window_ids
        )
        if not (window := list(itertools.islice(newest, *bounds))) and window_ids is ids:
            return None
        items = filter(is_relevant, window)
        return sorted(items, key=lambda item: _rank_by_due_date(reader.find_due_state(item)))

    def select_open(reader: CommitmentReader, items: Sequence[Memory]) -> list[ResultItem]:
        return _select_open_items(reader, reader.select_owned(items, owner) if owner else items)

    readable = await service.prepare_read(readers)
    return await _build_page(service, readers, readable, list_candidates, select_open, limit)


async def list_blockers(
    service: RecallService,
    readers: Readers,
    person: UserId | None = None,
    limit: int = 15,
    *,
    is_relevant: Callable[[Memory], bool] = lambda _: True,
    ids: Collection[MemoryId] | None = None,
) -> RecallResult:
    """Return the blockers that have not been cleared, newest first, among `ids` if given.

    With `person`, only those that they wrote or that name them.
    """

    def list_candidates(
        db: sqlite3.Connection, _: CommitmentReader, window_index: int
    ) -> list[Memory] | None:
        start, stop = _get_window_bounds(_BLOCKERS_SCANNED_MAX, window_index)
        newest = work_items.list_blockers(db, readable, stop, ids)
        if not (window := newest[start:]):
            return None
        distinct = {(m.author, m.text): m for m in reversed(newest)}
        return [m for m in window if distinct[m.author, m.text] is m and is_relevant(m)]

    def select_open(reader: CommitmentReader, blockers: Sequence[Memory]) -> list[ResultItem]:
        blockers = [m for m in blockers if not person or person in reader.list_blocked_parties(m)]
        omitted_ids, state = reader.find_unblocked_ids(blockers), Commitment(is_blocker=True)
        return [ResultItem(m, commitment=state) for m in blockers if m.id not in omitted_ids]

    readable = await service.prepare_read(readers)
    return await _build_page(service, readers, readable, list_candidates, select_open, limit)


def _get_window_bounds(first_size: int, index: int) -> tuple[int, int]:
    """Each window ends twice as far back, so skipping the earlier ones takes linear time in all."""
    stop = first_size << index
    return stop // 2 if index else 0, stop


def _select_open_items(reader: CommitmentReader, items: Sequence[Memory]) -> list[ResultItem]:
    # A later action item that accepts or takes over an item is listed instead of it.
    continued_ids = reader.find_accepted_ids(items).union(
        item_id
        for item_id, handover in reader.find_handovers(items).items()
        if handover.kind is Kind.ACTION_ITEM
    )
    items = [item for item in items if item.id not in continued_ids]
    states = reader.load_commitments(items)
    return [ResultItem(m, commitment=states[m.id]) for m in items if not states[m.id].closed_by]


def _rank_by_due_date(commitment: Commitment | None) -> tuple[int, int]:
    """Return a sort key that puts the date nearest to today first, within its group."""
    if not (commitment and commitment.due):
        return 2, 0
    day = commitment.due.toordinal()
    return (0, -day) if commitment.is_overdue else (1, day)


async def _build_page(
    service: RecallService,
    readers: Readers,
    readable: ReadableChannels,
    list_candidates: _CandidateReader,
    select_open: _Selector,
    limit: int,
) -> RecallResult:
    """Examine only as many candidates as it takes to find `limit` open and unreplaced ones."""
    batches: Iterator[Sequence[Memory]] = iter(())
    window_index = 0

    def read_open(db: sqlite3.Connection, count: int) -> list[ResultItem]:
        nonlocal batches, window_index
        reader, found = service.read_commitments(db, readable), list[ResultItem]()
        while len(found) < count:
            if batch := next(batches, None):
                found += select_open(reader, batch)
            elif (
                window_index < _WINDOW_COUNT_MAX
                and (candidates := list_candidates(db, reader, window_index)) is not None
            ):
                batches = itertools.batched(candidates, _BATCH_SIZE, strict=False)
                window_index += 1
            else:
                break
        return found

    tracker = service.track_changes(readable)
    current: list[ResultItem] = []
    pending: list[ResultItem] = []
    skipped_count = 0
    while True:
        # One more than the page needs tells whether there is a next page.
        if (missing_count := limit + 1 - len(current) - len(pending)) > 0:
            pending += await service.journal.read(read_open, missing_count)
            pending.sort(key=lambda item: _rank_by_due_date(item.commitment))
        if not pending or len(current) == limit or skipped_count >= _REPLACED_ITEMS_SKIPPED_MAX:
            break
        page, pending = pending[: limit - len(current)], pending[limit - len(current) :]
        links = await tracker.annotate([item.memory for item in page])
        annotated = [
            attrs.evolve(link, commitment=item.commitment)
            for link, item in zip(links, page, strict=True)
        ]
        is_open = await service.journal.read(_match_open_items, annotated)
        current += itertools.compress(page, is_open)
        skipped_count += is_open.count(False)
    current.sort(key=lambda item: _rank_by_due_date(item.commitment))
    return attrs.evolve(await service.build_result(readers, current), has_more=bool(pending))


def _match_open_items(db: sqlite3.Connection, items: Sequence[ResultItem]) -> list[bool]:
    """No item is ended by its handover, by news of a blocker, or by a message before `!reopen`."""
    reopened_at = work_items.get_reopening_times(db, (item.memory.id for item in items))
    labels = encodings.load_labels(db, (i.replaced_by.id for i in items if i.replaced_by))

    def is_open(item: ResultItem) -> bool:
        memory, successor = item.memory, item.replaced_by
        if not successor or successor == item.handed_over_by:
            return True
        if successor.created_at <= reopened_at.get(memory.id, -1):
            return True
        return (
            memory.kind is Kind.ACTION_ITEM
            and successor.kind is not Kind.ACTION_ITEM
            and successor.id in labels
            and labels[successor.id].blocker >= BLOCKER_PROBABILITY_MIN
        )

    return list(map(is_open, items))
