"""Storing an answer in the journal as the single reply to a request."""

import sqlite3

from silobuzz.domain.answers import RenderedAnswer, ReplyTarget
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.transport import ReplyBuilder
from silobuzz.journal.queues import pages, replies
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import activity_counts, channels
from silobuzz.nlp.intent.commands import CommandName
from silobuzz.services.feedback.recording import record_declined

_QUESTION_COMMANDS = (CommandName.RECALL, CommandName.TOPIC, CommandName.EXPERTS)


def queue_reply(
    db: sqlite3.Connection, reply_builder: ReplyBuilder, request: Request, rendered: RenderedAnswer
) -> None:
    """Queue `rendered` for sending, unless `request` has been answered or deleted."""
    target = ReplyTarget(
        request_id=request.id,
        channel=request.channel,
        thread=request.thread,
        asker=request.asker,
        by_bot=request.by_bot,
        in_forum=request.in_forum,
        in_dm=channels.get_channels(db)[request.channel].is_dm,
        is_scheduled=request.is_scheduled,
    )
    quotes = rendered.quotes
    if replies.add_reply(
        db,
        request.id,
        reply_builder.build_reply(target, rendered),
        topic=rendered.answer.topic,
        top_hit=quotes[0].id if quotes and request.command.name is CommandName.RECALL else None,
        awaits_scrub=rendered.answer.confirms_erasure,
    ):
        sources = {(source, memory.channel) for memory in quotes for source in memory.sources}
        for item in rendered.items:
            sources.update((MemoryId(r.id), item.memory.channel) for r in item.reactions)
        replies.record_quotes(db, request.id, sources)
        replies.record_quoted_requests(db, request, rendered.answer.quoted_requests)
        is_unanswered = rendered.answer.is_unanswered
        if is_unanswered or (quotes and request.command.name in _QUESTION_COMMANDS):
            activity_counts.count_question(db, request.received_at, is_answered=not is_unanswered)
        if is_unanswered and not request.by_bot:
            record_declined(db, request, request.received_at)
        if (page := rendered.answer.page) and rendered.items:
            token = page.cursor.get_next_token(rendered.items, has_more=rendered.has_more)
            pages.record_page(db, request.id, page.origin, token or "")
