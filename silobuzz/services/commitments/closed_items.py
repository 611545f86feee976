"""The action items that are done, for a given set of readers."""

import itertools
import sqlite3
from collections.abc import Iterator, Sequence

import attrs

from silobuzz.domain.audience import Readers
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.journal.tables import listings
from silobuzz.journal.tables.work_items import ItemText, Role, list_item_texts
from silobuzz.services.answers.lists import ListPage
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commitments.open_items import ITEMS_SCANNED_MAX
from silobuzz.services.commitments.states import CommitmentReader

_BATCH_SIZE = 20
_ITEMS_EXAMINED_MAX = 80
_TOKEN_TIME_MAX = 0xFFFF_FFFF


async def list_closed_items(
    service: RecallService,
    readers: Readers,
    owner: UserId | None = None,
    limit: int = 15,
    *,
    memory_filter: MemoryFilter = NO_FILTER,
    cursor: PageCursor = FIRST_PAGE,
) -> ListPage:
    """Return the items that a person or a message closed, of `owner` if given, newest first.

    A page examines a bounded number of items, so it may be short or empty without being the last.
    Its token has the time of the last of them as `started_at`, and those of that second as shown.
    """

    def read_page(db: sqlite3.Connection) -> tuple[list[Memory], str | None]:
        reader = service.read_commitments(db, readable)
        scope = memory_filter
        if not cursor.is_first_page:
            scope = attrs.evolve(scope, end=min(scope.end, cursor.started_at + 1))
        scanned_max = ITEMS_SCANNED_MAX if owner else _ITEMS_EXAMINED_MAX
        texts = list_item_texts(db, readable, scope, cursor.shown_count + scanned_max + 1)
        texts = [text for text in texts if not cursor.has_shown_id(text.id)]
        ids = [text.id for text in texts[:scanned_max]]
        narrowed = reader.narrow_by_owner(texts[:scanned_max], owner) if owner else ids
        candidates = list(
            listings.iterate_by_kind(
                db,
                Kind.ACTION_ITEM,
                readable,
                memory_filter=scope,
                includes_closed=True,
                ids=narrowed,
            )
        )
        indices = {memory_id: index for index, memory_id in enumerate(ids)}
        candidates.sort(key=lambda item: indices[item.id])
        closed = list(itertools.islice(iterate_closed(db, reader, candidates), limit))
        end = len(ids)
        if len(closed) == limit:
            end = indices[closed[-1].id] + 1
        elif len(candidates) > _ITEMS_EXAMINED_MAX:
            end = indices[candidates[_ITEMS_EXAMINED_MAX].id]
        return closed, _build_token(cursor, texts[:end]) if end < len(texts) else None

    def iterate_closed(
        db: sqlite3.Connection, reader: CommitmentReader, items: Sequence[Memory]
    ) -> Iterator[Memory]:
        for batch in itertools.batched(items[:_ITEMS_EXAMINED_MAX], _BATCH_SIZE, strict=False):
            owned = reader.select_owned(batch, owner) if owner else batch
            closed_ids = listings.get_closed_ids(db, owned)
            closed_ids.update(reader.find_closings(owned, Role.ACTION_ITEM))
            yield from (item for item in owned if item.id in closed_ids)

    readable = await service.prepare_read(readers)
    closed, next_token = await service.journal.read(read_page)
    result = await service.build_result(readers, list(map(ResultItem, closed)))
    return ListPage(attrs.evolve(result, has_more=bool(next_token)), next_token)


def _build_token(cursor: PageCursor, examined: Sequence[ItemText]) -> str | None:
    times = [min(max(item.created_at, 0), _TOKEN_TIME_MAX) for item in examined]
    start = cursor if times[-1] == cursor.started_at else PageCursor(times[-1])
    shown_ids = [item.id for item in examined[times.index(times[-1]) :]]
    return start.build_token(shown_ids, has_more=True)
