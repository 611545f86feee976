"""`silobuzz feedback`."""

from datetime import datetime

import click
import trio

from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option, print_next_cursor, print_report
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.server.results import build_feedback_result
from silobuzz.server.tool_codec import serialize_response
from silobuzz.services.answers.formatting import format_count, shorten_id
from silobuzz.services.feedback.report import FeedbackEntry, build_report
from silobuzz.settings import model
from silobuzz.transports.links import build_message_link
from silobuzz.transports.rendering import MarkdownRenderer

_CITED_MAX = 3


@click.command("feedback")
@click.option("-n", "--limit", type=click.IntRange(1, 2000), default=20, show_default=True)
@cursor_option
@json_option
def command(limit: int, cursor: PageCursor, as_json: bool) -> None:
    """List disliked answers and declined questions, newest first."""
    with open_recall_service(model.load_settings()) as service:
        report = trio.run(build_report, service, Operator(), limit, cursor)
    lines = [
        f"{number}. {_format_entry(entry, report.display_names)}"
        for number, entry in enumerate(report.entries, 1 + cursor.shown_count)
    ]
    print_report(
        as_json,
        serialize_response(build_feedback_result(MarkdownRenderer(), report)),
        *lines or ["No answer was disliked, and no question was declined."],
        f"Liked: {format_count(report.liked_count, 'answer')}." if report.liked_count else "",
    )
    print_next_cursor(None if as_json else report.next_cursor)


def _format_entry(entry: FeedbackEntry, names: DisplayNames) -> str:
    request = entry.request
    label = "Declined" if entry.is_declined else "Disliked"
    asker = names.get_user_name(request.asker) or "somebody"
    day = datetime.fromtimestamp(entry.updated_at, names.zone).date()
    link = (
        build_message_link(request.channel, request.id, request.thread)
        if request.is_chat_message
        else "in the console"
    )
    lines = [
        f"[{label}] {request.question or '(the question is not stored)'}",
        f"{asker} in {names.get_channel_label(request.channel)}, {day}, {link}",
    ]
    for prefix, users in (("disliked by", entry.disliked_by), ("liked by", entry.liked_by)):
        lines += [f"{prefix} {', '.join(map(names.get_user_name, users))}"] if users else []
    for prefix, memories in (("cited", entry.cited[:_CITED_MAX]), ("corrected", entry.corrections)):
        lines += [
            f"{prefix}: {extract_excerpt(memory.text, characters=120)} (id {shorten_id(memory.id)})"
            for memory in memories
        ]
    return "\n   ".join(map(collapse_whitespace, lines))
