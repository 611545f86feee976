"""The chat commands for topics, entities and experts, and their natural wordings."""

import re

import attrs

from silobuzz.domain.answers import Answer, Code
from silobuzz.domain.memory import get_memory_id
from silobuzz.domain.topics import RuleAction
from silobuzz.journal.tables.listings import ALL_TIME
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.nlp.text.periods import Period, parse_period
from silobuzz.services.answers.summaries import prepend_summary
from silobuzz.services.commands.context import ChatContext, QueryContext
from silobuzz.services.commands.errors import CommandDeclined, InvalidArgument, build_period_error
from silobuzz.services.topics import editing, listing, presentation
from silobuzz.services.topics.experts import find_experts
from silobuzz.services.topics.lookup import extract_topic_name
from silobuzz.services.topics.status import get_topic_status

_TOPICS_MAX = 15
_EDIT_SYNTAX = {
    CommandName.TOPICS_MERGE: (RuleAction.MERGE, "into"),
    CommandName.TOPICS_SPLIT: (RuleAction.SPLIT, "from"),
    CommandName.TOPICS_RENAME: (RuleAction.RENAME, "to"),
}

type TopicEdit = tuple[RuleAction, tuple[str, str]]


async def show_topic(context: QueryContext, name: str) -> Answer:
    for command_name, (action, separator) in _EDIT_SYNTAX.items():
        if re.fullmatch(rf"{action} .+ {separator} .+", name[:200], re.IGNORECASE):
            usage = Code(f"!{command_name} <name> {separator} <name>")
            raise CommandDeclined(t"To {action} topics, say {usage}.")
    return await _build_status(context, name) or presentation.build_unknown_topic_answer()


async def answer_status_question(context: QueryContext, text: str) -> Answer | None:
    return await _build_status(context, await extract_topic_name(text))


async def show_experts(context: QueryContext, name: str) -> Answer:
    return await _build_experts(context, name) or attrs.evolve(
        Answer.from_text(presentation.NO_EXPERT_TEXT),
        is_unanswered=True,
    )


async def answer_expert_question(context: QueryContext, text: str) -> Answer | None:
    return await _build_experts(context, await extract_topic_name(text))


async def list_topics(context: QueryContext, argument: str) -> Answer:
    now = context.request.created_at
    recent = Period(now - listing.ACTIVE_SECONDS, ALL_TIME.end)
    if not (period := parse_period(argument[:100], now, context.zone) if argument else recent):
        raise build_period_error()
    limit = _TOPICS_MAX + (0 if context.cursor.is_first_page else context.cursor.shown_count)
    listed = await listing.list_active_topics(
        context.recall_service, context.readers, period, limit
    )
    if not listed.topics:
        return Answer.from_text(f"No topic was active in {'that time' if argument else '30 days'}.")
    return presentation.build_topic_list_answer(listed)


async def list_entities(context: QueryContext, _argument: str) -> Answer:
    if not (listed := await listing.list_entities(context.recall_service, context.readers)):
        return Answer.from_text("I know of no people, customers or systems here yet.")
    return presentation.build_entity_answer(listed)


def require_topic_admin(context: ChatContext, command: Command) -> TopicEdit:
    """Return the edit in `command` if the caller is an admin of this channel, or an approver."""
    request = context.request
    channel = context.audience.channels[request.channel]
    if request.by_bot or not editing.can_edit_topics(request.asker, channel, context.approvers):
        raise CommandDeclined(
            "Only an owner or admin of this channel, or an approver named by the operator,"
            " can edit topics."
        )
    action, separator = _EDIT_SYNTAX[command.name]
    # A quoted name may hold the separator: "move to AWS" to cloud.
    pattern = rf'("[^"]+"|“[^”]+”|.+?) {separator} (.+)'
    if not (match := re.fullmatch(pattern, " ".join(command.argument.split()), re.IGNORECASE)):
        raise InvalidArgument
    return action, (match[1], match[2])


def edit_topics(context: ChatContext, edit: TopicEdit) -> Answer:
    request = context.request
    try:
        rule = editing.record_rule(
            context.db,
            *edit,
            rule_id=get_memory_id(request.id),
            channel=request.channel,
            author=request.asker,
            created_at=request.created_at,
        )
    except editing.InvalidRule as error:
        raise CommandDeclined(str(error)) from None
    # A replayed request may follow its own deletion or edit.
    context.memory_writer.reconcile_messages(context.db, [rule.id], context.now)
    is_open = context.audience.is_open(request.channel)
    answer = Answer.from_text(
        presentation.describe_rule(rule),
        "" if is_open else " That holds only where this channel's memory can be read.",
        " Deleting your message undoes it.",
    )
    return attrs.evolve(answer, quotes=(rule.to_memory(),))


async def _build_status(context: QueryContext, name: str) -> Answer | None:
    if not (status := await get_topic_status(context.recall_service, context.readers, name)):
        return None
    answer = attrs.evolve(presentation.build_status_answer(status, context.zone), topic=name)
    if not context.cursor.is_first_page:
        return answer
    summary = await context.services.answer_service.summarizer.summarize_items(
        context.readers,
        status.summary_task,
        status.items,
        now=context.request.created_at,
        asker=context.request.asker,
    )
    return prepend_summary(answer, summary)


async def _build_experts(context: QueryContext, name: str) -> Answer | None:
    service, asker = context.recall_service, context.request.asker
    report = await find_experts(service, context.readers, name, asker)
    return attrs.evolve(presentation.build_expert_answer(report), topic=name) if report else None
