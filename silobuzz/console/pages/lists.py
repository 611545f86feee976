"""Decisions and action items: filtered, paged, and as files."""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
from starlette.responses import Response

from silobuzz.console import downloads
from silobuzz.console.filter_form import load_filter_form, load_memory_filter
from silobuzz.console.page import NavigationEntry, Page, PageRequest, Role
from silobuzz.domain.filters import MemoryFilter
from silobuzz.domain.memory import Kind
from silobuzz.domain.paging import PageCursor, parse_cursor
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.answers import lists
from silobuzz.services.answers.lists import ListPage
from silobuzz.services.commitments import closed_items, open_items

_PAGE_LENGTH = 10
_BATCHES_PER_PAGE = 25
_DOWNLOAD_BATCH_SIZE = 100
_DOWNLOAD_TIMEOUT_SECONDS = 300
_FORMATS = {
    "csv": (downloads.format_csv, "text/csv"),
    "md": (downloads.format_markdown, "text/markdown"),
}


@attrs.frozen
class _Listing:
    title: str
    path: str
    icon: str
    template_name: str
    load_page: Callable[[PageRequest, MemoryFilter, int, PageCursor], Awaitable[ListPage]]


async def _load_decisions(
    request: PageRequest, memory_filter: MemoryFilter, limit: int, cursor: PageCursor
) -> ListPage:
    result = await lists.list_by_kind(
        request.services.recall_service,
        request.viewer.readers,
        Kind.DECISION,
        limit=limit,
        cursor=cursor,
        memory_filter=memory_filter,
    )
    return ListPage.from_result(result, cursor)


async def _load_action_items(
    request: PageRequest, memory_filter: MemoryFilter, limit: int, cursor: PageCursor
) -> ListPage:
    """The filter's person is the item's owner, who need not be its author."""
    scope = attrs.evolve(memory_filter, author=None)
    arguments = request.services.recall_service, request.viewer.readers, memory_filter.author, limit
    match request.query.get("state", "open"):
        case "open":
            result = await open_items.list_open_items(
                *arguments, is_relevant=lambda m: not cursor.has_shown(m), memory_filter=scope
            )
        case "blocked":
            result = await open_items.list_blockers(
                *arguments, is_relevant=lambda m: scope.matches(m) and not cursor.has_shown(m)
            )
        case "done":
            return await closed_items.list_closed_items(
                *arguments, memory_filter=scope, cursor=cursor
            )
        case _:
            raise ApiError(ErrorCode.INVALID, "state must be open, blocked or done.")
    return ListPage.from_result(result, cursor)


async def show_list(listing: _Listing, request: PageRequest) -> Response:
    form = await load_filter_form(request)
    variables: dict[str, Any] = {"form": form, "listing": listing}
    if form.error:
        return await request.render_page(listing.template_name, status=form.status, **variables)
    cursor = parse_cursor(request.query.get("cursor"), time.time())
    # With JavaScript, a page that is not full appends further batches by itself.
    shown_count, batch_count = (request.get_integer(name) for name in ("shown", "batches"))
    limit = min(max(_PAGE_LENGTH - shown_count, 1), _PAGE_LENGTH)
    page = await listing.load_page(request, form.memory_filter, limit, cursor)
    result = page.result
    return await request.render_page(
        listing.template_name,
        result=result,
        changeable_ids=await request.read_journal(
            lambda context: {i.memory.id for i in result.items if context.can_change(i.memory)}
        ),
        next_cursor=page.next_token,
        shown_count=shown_count + len(result.items),
        batch_count=batch_count + 1,
        is_page_full=len(result.items) == limit or batch_count + 1 >= _BATCHES_PER_PAGE,
        **variables,
    )


async def download_list(listing: _Listing, request: PageRequest) -> Response:
    """Send every page of the list."""
    if (extension := request.query.get("format", "")) not in _FORMATS:
        raise ApiError(ErrorCode.INVALID, f"format must be {' or '.join(_FORMATS)}.")
    memory_filter, rows = await load_memory_filter(request), list[downloads.Row]()
    token = None
    while True:
        cursor = parse_cursor(token, time.time())
        async with request.services.download_lock:
            page = await listing.load_page(request, memory_filter, _DOWNLOAD_BATCH_SIZE, cursor)
        result = page.result
        names = attrs.evolve(result.display_names, zone=request.viewer.zone)
        rows += [downloads.build_row(request.services.renderer, i, names) for i in result.items]
        if not (token := page.next_token):
            break
    format_rows, media_type = _FORMATS[extension]
    disposition = f'attachment; filename="{listing.path.lstrip("/")}.{extension}"'
    return Response(
        format_rows(listing.title, rows), 200, {"Content-Disposition": disposition}, media_type
    )


def _build_pages(listing: _Listing) -> tuple[Page, Page]:
    return (
        Page(
            listing.path,
            functools.partial(show_list, listing),
            role=Role.MEMBER,
            navigation=NavigationEntry(listing.title, listing.icon),
        ),
        Page(
            f"{listing.path}/download",
            functools.partial(download_list, listing),
            role=Role.MEMBER,
            timeout_seconds=_DOWNLOAD_TIMEOUT_SECONDS,
        ),
    )


PAGES = (
    *_build_pages(_Listing("Decisions", "/decisions", "flag", "decisions.html", _load_decisions)),
    *_build_pages(
        _Listing(
            "Action items", "/action-items", "checklist", "action_items.html", _load_action_items
        )
    ),
)
