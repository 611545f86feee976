"""The disliked answers and the declined questions that a given set of readers may read."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import MessageId, UserId
from silobuzz.domain.memory import Memory, Origin
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.journal.tables import feedback, rows
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService, load_display_names


@attrs.frozen(kw_only=True)
class FeedbackEntry:
    """All feedback on the answer to one request."""

    request: RatedRequest
    updated_at: int
    is_declined: bool
    liked_by: Sequence[UserId]
    disliked_by: Sequence[UserId]
    """Includes those who rejected or corrected the answer in a reply."""
    corrections: Sequence[Memory]
    cited: Sequence[Memory]


@attrs.frozen
class FeedbackReport:
    entries: Sequence[FeedbackEntry]
    display_names: DisplayNames
    liked_count: int
    """The number of answers that were liked and that nobody disliked."""
    next_cursor: str | None


async def build_report(
    service: RecallService, readers: Readers, limit: int, cursor: PageCursor = FIRST_PAGE
) -> FeedbackReport:
    """Return the next `limit` disliked or declined requests, by their newest feedback."""
    readable = await service.prepare_read(readers)
    return await service.journal.read(_read_report, readable, limit, cursor)


def _read_report(
    db: sqlite3.Connection, readable: ReadableChannels, limit: int, cursor: PageCursor
) -> FeedbackReport:
    by_request: dict[MessageId, list[Feedback]] = {}
    for item in feedback.list_feedback(db, readable):
        by_request.setdefault(item.request.id, []).append(item)
    negative_ids = [
        request_id
        for request_id, group in by_request.items()
        if any(item.kind is not FeedbackKind.LIKED for item in group)
    ]
    remaining_ids = [id_ for id_ in negative_ids if not cursor.has_shown_id(id_)]
    page_ids = remaining_ids[:limit]
    return FeedbackReport(
        [_build_entry(db, by_request[id_], readable) for id_ in page_ids],
        load_display_names(db, []),
        liked_count=len(by_request) - len(negative_ids),
        next_cursor=cursor.build_token(page_ids, has_more=len(remaining_ids) > limit),
    )


def _build_entry(
    db: sqlite3.Connection, group: Sequence[Feedback], readable: ReadableChannels
) -> FeedbackEntry:
    def list_authors(*kinds: FeedbackKind) -> list[UserId]:
        return list(dict.fromkeys(item.author for item in reversed(group) if item.kind in kinds))

    request, is_declined = group[-1].request, bool(list_authors(FeedbackKind.DECLINED))
    cited = rows.select_memories(
        db,
        "id IN (SELECT memory FROM quotes WHERE request = ?) AND origin != ?"
        " ORDER BY created_at DESC",
        *(request.id, Origin.STATEMENT),
    )
    return FeedbackEntry(
        request=request,
        updated_at=group[0].created_at,
        is_declined=is_declined,
        liked_by=list_authors(FeedbackKind.LIKED),
        disliked_by=list_authors(
            FeedbackKind.DISLIKED, *([] if is_declined else [FeedbackKind.CORRECTED])
        ),
        corrections=rows.load_memories(
            db, (item.id for item in group if item.kind is FeedbackKind.CORRECTED)
        ),
        cited=[memory for memory in cited if memory.channel in readable],
    )
