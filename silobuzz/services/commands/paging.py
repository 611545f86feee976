"""`!more`: runs the request that began a list again, and omits what its pages have shown."""

import sqlite3

import attrs

from silobuzz.domain.answers import Answer, Section
from silobuzz.domain.paging import ChatPage, PageCursor
from silobuzz.journal import erasure
from silobuzz.journal.queues import pages, requests
from silobuzz.journal.queues.requests import Request
from silobuzz.nlp.intent.commands import CommandName
from silobuzz.services.commands.context import QueryContext

_LAST_PAGE_ANSWER = Answer.from_text("There is no further page to show here.")


async def report_last_page(_context: QueryContext, _argument: str) -> Answer:
    """Answer a `!more` that `resolve_page` has left unchanged."""
    return _LAST_PAGE_ANSWER


def resolve_page(db: sqlite3.Connection, request: Request) -> tuple[Request, ChatPage | None]:
    """Return the request to run for `request`, and the page to show if paging is possible."""
    if request.command.name is CommandName.MORE:
        page = pages.find_next_page(db, request)
        return requests.load_request(db, page.origin) if page else request, page
    # Paging would keep the argument, which is the asker's text.
    if request.command.argument and request.asker in erasure.get_opted_out_users(db):
        return request, None
    return request, ChatPage(request.id, PageCursor(request.created_at))


def select_page(answer: Answer, page: ChatPage) -> Answer:
    """Return `answer` as `page`. A later page has only the section items that were not shown."""
    cursor = page.cursor
    if cursor.is_first_page:
        return attrs.evolve(answer, page=page)
    sections = [
        attrs.evolve(block, items=items)
        for block in answer.blocks
        if isinstance(block, Section)
        and (items := [item for item in block.items if not cursor.has_shown(item.memory)])
    ]
    if not sections:
        return _LAST_PAGE_ANSWER
    return attrs.evolve(answer, blocks=sections, page=page)
