"""Printing a digest or a thread summary as text or JSON."""

import itertools

from silobuzz.cli.output import print_next_cursor, print_report
from silobuzz.cli.result_items import format_item, serialize_item
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import CitedSummary
from silobuzz.services.catchup import presentation
from silobuzz.services.catchup.overview import Overview, summarize_overview
from silobuzz.settings.model import Settings


async def print_overview(
    settings: Settings,
    service: RecallService,
    overview: Overview,
    task: str,
    cursor: PageCursor,
    *,
    as_json: bool,
) -> None:
    summary = await _request_summary(settings, service, overview, task, cursor)
    names, numbers = overview.display_names, itertools.count(1)
    token = cursor.get_next_token(overview.items, has_more=overview.has_more)
    document = {
        "summary": serialize_summary(summary),
        "groups": [
            {"title": group.title, "items": [serialize_item(item, names) for item in group.items]}
            for group in overview.groups
        ],
        "is_partial": overview.is_partial,
        "next_cursor": token,
    }
    lines = [format_summary(summary)] if summary else []
    for group in overview.groups:
        lines.append(f"{collapse_whitespace(group.title)}:")
        lines += (f"{next(numbers)}. {format_item(item, names)}" for item in group.items)
    lines += [presentation.PARTIAL_NOTICE] if overview.is_partial else []
    print_report(as_json, document, *lines or [presentation.NO_NEWS_TEXT])
    print_next_cursor(None if as_json else token)


async def _request_summary(
    settings: Settings, service: RecallService, overview: Overview, task: str, cursor: PageCursor
) -> CitedSummary | None:
    if not settings.llm_base_url:
        return None
    from silobuzz.app.model_services import open_summarizer  # Slow to import.

    async with open_summarizer(settings, settings.llm_base_url, service) as summarizer:
        return await summarize_overview(summarizer, Operator(), overview, task, cursor)


def format_summary(summary: CitedSummary) -> str:
    ids = ", ".join(shorten_id(memory.id) for memory in summary.citations)
    return f"AI summary: {collapse_whitespace(summary.text)} (from {ids})"


def serialize_summary(summary: CitedSummary | None) -> dict[str, object] | None:
    if not summary:
        return None
    return {"text": summary.text, "cites": [m.id for m in summary.citations]}
