"""The chat handlers of thread summaries and digests, whether asked for or scheduled."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import Answer, Code, Paragraph, Quotation
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory
from silobuzz.domain.subscriptions import parse_delivery_id
from silobuzz.journal.tables import subscriptions
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.nlp.intent.commands import QUESTION_CHARACTERS_MAX, CommandName
from silobuzz.nlp.text.periods import Period
from silobuzz.search.engine import SearchRequest
from silobuzz.search.references import resolve_references
from silobuzz.services.answers.summaries import prepend_summary
from silobuzz.services.catchup import digests, presentation, threads
from silobuzz.services.catchup.overview import Overview, summarize_overview
from silobuzz.services.catchup.scopes import (
    DigestScope,
    UnknownChannel,
    UnknownPeriod,
    find_scope,
    parse_scope,
)
from silobuzz.services.catchup.subscriptions import list_watch_requests
from silobuzz.services.commands.context import QueryContext, require_single_match
from silobuzz.services.commands.errors import CommandDeclined, build_period_error

_NO_NEWS_ANSWER = Answer.from_text(presentation.NO_NEWS_TEXT)


async def show_digest(context: QueryContext, argument: str) -> Answer:
    try:
        scope = await _read_scope(context, argument, is_sentence=False)
    except UnknownChannel as error:
        raise CommandDeclined(describe_unknown_channel(error)) from None
    except UnknownPeriod:
        raise build_period_error() from None
    return await _answer_digest(context, scope) or _NO_NEWS_ANSWER


async def catch_up(context: QueryContext, text: str) -> Answer | None:
    """Answer `Intent.CATCH_UP`."""
    try:
        scope = await _read_scope(context, text, is_sentence=True)
    except UnknownChannel as error:
        # A search would answer from other channels than the one that was named.
        if error.name.isdigit():
            return None
        raise CommandDeclined(describe_unknown_channel(error)) from None
    answer = await _answer_digest(context, scope)
    is_certain = context.request.command.name is CommandName.DIGEST
    return answer or (_NO_NEWS_ANSWER if is_certain else None)


async def show_summary(context: QueryContext, argument: str) -> Answer:
    if not argument:
        answer = await _answer_thread(context, context.request.channel, context.request.thread)
    elif argument.startswith("#"):
        return await show_digest(context, argument)
    else:
        memory = require_single_match(await _find_references(context, argument), argument)
        answer = await _answer_thread(context, memory.channel, threads.get_root(memory))
    return answer or Answer.from_text("I remember no conversation here to summarize.")


async def summarize_conversation(context: QueryContext, text: str) -> Answer | None:
    """Answer `Intent.SUMMARIZE_THREAD`. An id, a channel or a period in `text` sets the scope."""
    request = context.request
    if await _find_references(context, text):
        return await show_summary(context, text)
    if "://" in text:
        return None
    try:
        scope = await _read_scope(context, text, is_sentence=True)
    except UnknownChannel:
        return await catch_up(context, text)
    if "#" in text or (scope.period and not request.thread):
        return await catch_up(context, text)
    return await _answer_thread(context, request.channel, request.thread)


async def compose_scheduled_post(context: QueryContext) -> Answer:
    """Return the post for a scheduled request. It has no blocks if there is nothing to post."""
    request, journal = context.request, context.recall_service.journal
    subscription_id, _ = parse_delivery_id(request.id)
    if not (subscription := await journal.read(subscriptions.load_subscription, subscription_id)):
        return Answer(())
    period = Period(int(request.command.argument), request.created_at + OVERLAP_SECONDS)
    digest = await digests.build_digest(
        context.recall_service,
        context.readers,
        DigestScope(period, frozenset(subscription.sources)),
        context.cursor,
        topic=subscription.topic,
        excluded_ids=await journal.read(subscriptions.get_posted_ids, request.id),
    )
    if not digest.overview.groups:
        return Answer(())
    if topic := subscription.topic:
        heading = Paragraph.from_text(t"News about {Quotation(topic)}")
    else:
        frequency = subscription.schedule.frequency.value.title()
        heading = Paragraph.from_text(f"{frequency} digest", presentation.describe_channels(digest))
    heading = Paragraph.from_text(
        heading, t" ({Code(f'!unsubscribe {subscription.id[:8]}')} ends these):"
    )
    task = presentation.build_digest_task(topic)
    answer = await _build_answer(context, heading, digest.overview, task)
    return attrs.evolve(answer, topic=topic, quoted_requests=list_watch_requests([subscription]))


def describe_unknown_channel(error: UnknownChannel) -> Paragraph:
    return Paragraph.from_text(t"I have no channel {Code(f'#{error.name}')} to read from here.")


async def _find_references(context: QueryContext, text: str) -> Sequence[Memory]:
    service = context.recall_service
    readable = await service.prepare_read(context.readers)
    request = SearchRequest(
        text=text[:QUESTION_CHARACTERS_MAX],
        channels=readable,
        now=context.request.created_at,
        zone=context.zone,
    )
    return (await service.journal.read(resolve_references, request)).memories


async def _read_scope(context: QueryContext, text: str, *, is_sentence: bool) -> DigestScope:
    request = context.request

    def read_scope(db: sqlite3.Connection) -> DigestScope:
        audience = context.recall_service.memory_writer.get_audience(db)
        readable = audience.get_readable_channels(context.readers)
        arguments = (
            text[:QUESTION_CHARACTERS_MAX],
            audience,
            readable,
            request.created_at,
            context.zone,
        )
        return find_scope(*arguments, request.channel) if is_sentence else parse_scope(*arguments)

    return await context.recall_service.journal.read(read_scope)


async def _answer_digest(context: QueryContext, scope: DigestScope) -> Answer | None:
    service, request = context.recall_service, context.request
    digest = await digests.build_digest(service, context.readers, scope, context.cursor)
    if not digest.overview.groups:
        return None
    heading = presentation.describe_digest(digest, request.created_at, context.zone)
    return await _build_answer(context, heading, digest.overview, presentation.build_digest_task())


async def _answer_thread(
    context: QueryContext, channel: ChannelId, root: MessageId | None
) -> Answer | None:
    overview = await threads.summarize_thread(
        context.recall_service, context.readers, channel, root, context.cursor
    )
    if not overview.groups:
        return None
    heading = None if root else Paragraph.from_text("The latest conversation in this channel:")
    return await _build_answer(context, heading, overview, presentation.THREAD_TASK)


async def _build_answer(
    context: QueryContext, heading: Paragraph | None, overview: Overview, task: str
) -> Answer:
    summarizer = context.services.answer_service.summarizer
    summary = await summarize_overview(
        summarizer, context.readers, overview, task, context.cursor, context.request.asker
    )
    return prepend_summary(presentation.build_answer(heading, overview), summary)
