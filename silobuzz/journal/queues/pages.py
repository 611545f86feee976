"""The state that `!more` needs. It is stored with the requests, and pruned with them."""

import sqlite3
from collections.abc import Collection

from silobuzz.domain.ids import MessageId
from silobuzz.domain.paging import ChatPage, parse_cursor
from silobuzz.journal import file_scrub
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables.rows import IN_LIST, encode_list


def record_page(db: sqlite3.Connection, request: MessageId, origin: MessageId, token: str) -> None:
    """Record that the answer to `request` is a page. `token` is empty if it is the last."""
    query = "UPDATE requests SET page_origin = ?, page_cursor = ? WHERE id = ?"
    db.execute(query, (origin, token, request))


def find_next_page(db: sqlite3.Connection, request: Request) -> ChatPage | None:
    """Return the page that follows the latest list in the thread of `request`.

    Outside a thread, that is its asker's latest list in the channel, or else anyone's.
    """
    row = db.execute(
        "SELECT page.page_origin, page.page_cursor, origin.page_cursor FROM requests AS page"
        " JOIN requests AS origin ON origin.id = page.page_origin"
        " WHERE page.channel = ?1 AND page.id != ?2"
        " AND (?3 IS NULL OR ?3 IN (page.thread, page.id, page.reply_id))"
        " ORDER BY ?3 IS NULL AND page.asker = ?4 DESC, page.rowid DESC LIMIT 1",
        (request.channel, request.id, request.thread, request.asker),
    ).fetchone()
    if not (row and all(row)):
        return None
    return ChatPage(row[0], parse_cursor(row[1], request.created_at))


def erase_pages(db: sqlite3.Connection, origins: Collection[MessageId]) -> None:
    """End the lists that `origins` began, and erase the arguments that were kept for them."""
    if db.execute(
        "UPDATE requests SET page_cursor = '', argument = iif(state = 'settled', '', argument)"
        f" WHERE page_origin {IN_LIST} AND page_cursor != ''",
        (encode_list(origins),),
    ).rowcount:
        file_scrub.request_scrub(db)
