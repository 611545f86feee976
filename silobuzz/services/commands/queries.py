"""The handlers of the commands that run in the Responder: they read, or call a remote store."""

import sqlite3
import time
from string.templatelib import Template

import attrs

from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.domain.answers import (
    Answer,
    Code,
    Name,
    Paragraph,
    Quotation,
    Section,
)
from silobuzz.domain.memory import QUOTED, Kind, ResultItem, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import progress, requests
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import channels, proposals, rows
from silobuzz.journal.tables.listings import ALL_TIME, parse_remote_id
from silobuzz.nlp.intent.commands import QUESTION_CHARACTERS_MAX, extract_topic, is_follow_up
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.periods import Period, parse_period
from silobuzz.services.answers import lists
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.recall import RecallResult, load_display_names
from silobuzz.services.commands.context import (
    QueryContext,
    TransactionContext,
    build_chat_context,
    require_single_match,
)
from silobuzz.services.commands.errors import CommandDeclined, build_period_error


async def recall_memories(context: QueryContext, argument: str) -> Answer:
    request, recall_service = context.request, context.recall_service
    question = argument[:QUESTION_CHARACTERS_MAX]
    topic = extract_topic(question)
    if is_follow_up(question):
        previous_topic, root_text = await recall_service.journal.read(_load_thread_topics, request)
        question, topic = f"{topic} {previous_topic or root_text}?", previous_topic or topic
    composed = await context.services.answer_service.answer_question(
        context.readers,
        question,
        asker=request.asker,
        now=request.created_at,
        request_id=request.id,
        cursor=context.cursor,
    )
    if not composed.result.items:
        stored = await recall_service.journal.read(rows.load_memories, [get_memory_id(request.id)])
        if stored and stored[0].credit == QUOTED:
            return Answer.from_text(
                f"I've kept the quoted text (id {shorten_id(stored[0].id)}), and remember nothing"
                " else about that."
            )
        pending_count = await recall_service.journal.read(
            progress.count_pending_history, request.channel
        )
        history_notice = (
            " I'm still reading this channel's history, though." if pending_count else ""
        )
        answer = Answer.from_text(f"I don't know: I remember nothing about that.{history_notice}")
        return attrs.evolve(answer, is_unanswered=True)
    return composed.build_answer(question, topic)


async def confirm_note(context: QueryContext, _argument: str) -> Answer:
    """Answer `!remember`. The ChannelSegmenter has already stored the message as a note."""
    request, journal = context.request, context.recall_service.journal
    if not (notes := await journal.read(rows.load_memories, [get_memory_id(request.id)])):
        if request.asker in await journal.read(erasure.get_opted_out_users):
            return Answer.from_text(t"Not noted: you have opted out. Say {Code('!optin')} first.")
        return Answer.from_text("That note has been deleted since.")
    text = f"Noted (id {shorten_id(notes[0].id)})."
    if "[secret]" in notes[0].text:
        text += " It held what looked like a secret, which I masked."
    conflicts = await lists.find_conflicts(context.recall_service, context.readers, notes[0])
    heading = Paragraph.from_text(
        t"That changes what I remembered. If both hold, say {Code('!keep')} and the id below."
    )
    blocks = Paragraph.from_text(text), Section(heading, conflicts.items)
    return Answer(blocks, conflicts.display_names)


async def resolve_remote_id(context: QueryContext) -> str:
    """Return the memory id for the node UUID in the argument, or else the argument itself."""
    request, remote = context.request, context.recall_service.remote
    argument = request.command.argument
    if not (remote and (remote_id := parse_remote_id(argument))):
        return argument
    try:
        return await remote.resolve_remote_id(request.channel, remote_id) or argument
    except Outage, StoreRefused:
        raise CommandDeclined(
            "Nothing was forgotten: I can't reach the node to look up that id. Try later."
        ) from None


async def list_memories(context: QueryContext, _argument: str) -> Answer:
    result = await lists.list_latest(context.recall_service, context.readers, cursor=context.cursor)
    remote = context.recall_service.remote
    if not result.items and remote and (overview := await remote.get_overview(context.readers)):
        quotation = Quotation(extract_excerpt(overview, characters=1200))
        return Answer.from_text(t"Nothing from this channel yet. The silo says: {quotation}")
    return _build_list_answer(
        "The latest memories of this channel:", result, "I have no memories of this channel yet."
    )


async def list_decisions(context: QueryContext, argument: str) -> Answer:
    period = _require_period(context, argument) if argument else ALL_TIME
    result = await lists.list_by_kind(
        context.recall_service, context.readers, Kind.DECISION, period, cursor=context.cursor
    )
    return _build_list_answer(
        "Decisions, newest first:", result, "I remember no decisions from that time."
    )


async def show_history(context: QueryContext, id_text: str) -> Answer:
    candidates = await context.recall_service.find_by_id(context.readers, id_text)
    memory = require_single_match(candidates, id_text)
    if not memory.text:
        raise CommandDeclined("That memory lives in the remote store, which keeps no history.")
    history = await lists.get_history(context.recall_service, context.readers, memory)
    heading = "Its history, newest first:" if len(history.items) > 1 else "It has not changed:"
    return Answer([Section(Paragraph.from_text(heading), history.items)], history.display_names)


async def list_proposals(context: QueryContext, id_text: str) -> Answer:
    """List the pending proposals, or show the one that `id_text` identifies in full."""
    journal, memory_writer = context.recall_service.journal, context.recall_service.memory_writer

    def build_context(db: sqlite3.Connection) -> TransactionContext:
        return build_chat_context(db, memory_writer, context.request, time.time())

    if id_text:
        proposal = await journal.read(lambda db: build_context(db).find_proposal(id_text))
        paragraph = Paragraph.from_text(
            t"In full, {Name(proposal.credit)} (id {shorten_id(proposal.id)}):\n",
            t"{Quotation(proposal.text)}",
        )
        return Answer([paragraph], quotes=(proposal,))
    heading = (
        t"Waiting for {Code('!approve <id>')} or {Code('!reject <id>')}, oldest first."
        t" {Code('!pending <id>')} shows one in full."
    )
    result = await journal.read(lambda db: load_proposals(build_context(db)))
    return _build_list_answer(heading, result, "No proposals are waiting.")


def load_proposals(context: TransactionContext) -> RecallResult:
    """Return the readable pending proposals, oldest first."""
    pending = proposals.list_proposals(context.db, context.readable_channels)
    items = [ResultItem(proposal) for proposal in pending]
    return RecallResult(items, load_display_names(context.db, items))


def _build_list_answer(heading: str | Template, result: RecallResult, empty_text: str) -> Answer:
    if not result.items:
        return Answer.from_text(empty_text)
    section = Section(Paragraph.from_text(heading), result.items)
    return Answer([section], result.display_names, has_more=result.has_more)


def _require_period(context: QueryContext, argument: str) -> Period:
    if period := parse_period(argument[:100], context.request.created_at, context.zone):
        return period
    raise build_period_error()


def _load_thread_topics(db: sqlite3.Connection, request: Request) -> tuple[str, str]:
    """Return the topic of the previous question, and an excerpt of the thread's root message."""
    is_dm = channels.get_channels(db)[request.channel].is_dm
    roots = rows.load_memories(db, [get_memory_id(request.thread)]) if request.thread else []
    excerpts = (extract_excerpt(root.text) for root in roots if root.channel == request.channel)
    return requests.get_previous_topic(db, request, is_dm=is_dm), next(excerpts, "")
