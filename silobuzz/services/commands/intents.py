"""Routes a free-text message to the agent by its `Labels.intent`. A `!command` is never routed."""

import time
from collections.abc import Awaitable, Callable, Mapping

import attrs

from silobuzz.domain.answers import Answer, Code
from silobuzz.domain.memory import Kind
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.nlp.intent.question import parse_question
from silobuzz.nlp.protocols import Intent, Labels
from silobuzz.nlp.text.sentences import is_question
from silobuzz.services.commands import catchup, commitments, topics
from silobuzz.services.commands.context import QueryContext
from silobuzz.services.commands.rejections import acknowledge_rejection

type IntentHandler = Callable[[QueryContext, str], Awaitable[Answer | None]]
"""Runs in the Responder with the message's text. If it returns None, the text is searched for."""


async def decline_action(_context: QueryContext, _text: str) -> Answer:
    return Answer.from_text(
        t"I can't do that: I take no action outside this chat, and I don't message people or set"
        t" reminders. I can answer from what was said here, keep a note, summarize a thread or a"
        t" channel, and post a regular digest ({Code('!subscribe daily')}). {Code('!help')} lists"
        t" everything, and {Code('!recall <words>')} searches."
    )


INTENT_HANDLERS: Mapping[Intent, IntentHandler] = {
    Intent.SUMMARIZE_THREAD: catchup.summarize_conversation,
    Intent.CATCH_UP: catchup.catch_up,
    Intent.TOPIC_STATUS: topics.answer_status_question,
    Intent.FIND_EXPERT: topics.answer_expert_question,
    Intent.UNSUPPORTED: decline_action,
    Intent.LIST_TODOS: commitments.answer_todos_question,
    Intent.LIST_BLOCKED: commitments.answer_blockers_question,
    Intent.REJECT_ANSWER: acknowledge_rejection,
}


def route_message(
    command: Command, labels: Labels, *, replies_to_answer: bool, in_thread: bool = False
) -> Command | None:
    """Return the request in the free-text `command`, or None if it needs no reply."""
    if labels.intent is Intent.THANKS and not is_question(command.argument):
        return None
    if labels.intent in INTENT_HANDLERS:
        return attrs.evolve(command, intent=labels.intent)
    if command.possible_note and labels.is_note(replies_to_answer=replies_to_answer):
        return Command(CommandName.REMEMBER, command.possible_note)
    if in_thread and not replies_to_answer and _asks_only_for_decisions(command.argument):
        return attrs.evolve(command, intent=Intent.SUMMARIZE_THREAD)
    return command


def _asks_only_for_decisions(text: str) -> bool:
    """Return whether `text` has no subject or period, so that its thread is its only scope."""
    question = parse_question(text, now=time.time())
    return question.kinds == {Kind.DECISION} and not (question.words or question.period)
