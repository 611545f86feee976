"""Executing a request according to its command's declaration."""

import time
from typing import Any, cast

import attrs

from silobuzz.domain.answers import Answer, Code
from silobuzz.domain.paging import PageCursor
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import time_zones
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.services.commands import catchup, paging
from silobuzz.services.commands.context import (
    ChatContext,
    QueryContext,
    QueryServices,
    TransactionContext,
    build_chat_context,
)
from silobuzz.services.commands.declaration import Mutation
from silobuzz.services.commands.errors import CommandDeclined, InvalidArgument
from silobuzz.services.commands.intents import INTENT_HANDLERS
from silobuzz.services.commands.registry import COMMANDS

MEMORY_COMMANDS = (
    CommandName.DONE,
    CommandName.REOPEN,
    CommandName.REPLACE,
    CommandName.KEEP,
    CommandName.FORGET,
)
"""The mutations whose permission and handler need only a `TransactionContext`."""


def has_required_arguments(command: Command) -> bool:
    return COMMANDS[command.name].has_required_arguments(command.argument)


def is_mutation(name: CommandName) -> bool:
    return isinstance(COMMANDS[name], Mutation)


def can_run_during_erasure(request: Request) -> bool:
    """Return whether the answer quotes each memory that it uses, so that it can be checked.

    A list may also show topic names and counts that derive from forgotten text.
    """
    command = request.command
    return (
        command.name in (CommandName.RECALL, CommandName.HELP, CommandName.STATUS)
        and command.intent not in INTENT_HANDLERS
        and not request.is_scheduled
    )


def build_usage_answer(name: CommandName) -> Answer:
    return Answer.from_text(t"Usage: {Code(COMMANDS[name].usage)}")


def execute_mutation(context: ChatContext) -> Answer:
    """Authorize and execute `context.request` in the transaction of `context.db`."""
    command = context.request.command
    declaration = COMMANDS[command.name]
    if not isinstance(declaration, Mutation):
        raise TypeError(f"command {command.name} is not a Mutation")
    try:
        answer = declaration.handler(context, declaration.permission(context, command))
        return answer.with_zone(time_zones.get_time_zone(context.db, context.request.asker))
    except InvalidArgument:
        return attrs.evolve(build_usage_answer(command.name), declines=True)
    except CommandDeclined as error:
        return Answer([error.reason], declines=True)


def execute_memory_command(context: TransactionContext, command: Command) -> Answer:
    """Authorize and execute one of `MEMORY_COMMANDS` outside the chat. Raises `CommandDeclined`."""
    declaration = COMMANDS[command.name]
    if command.name not in MEMORY_COMMANDS or not isinstance(declaration, Mutation):
        raise TypeError(f"command {command.name} is not in MEMORY_COMMANDS")
    if not has_required_arguments(command):
        raise CommandDeclined("An id is missing.")
    chat_context = cast(ChatContext, context)
    return declaration.handler(chat_context, declaration.permission(chat_context, command))


@attrs.frozen
class Answerer:
    """Executes the requests that the ChannelSegmenter leaves to the Responder."""

    _services: QueryServices

    async def answer_request(self, request: Request) -> Answer:
        journal = self._services.recall_service.journal
        request, page = await journal.read_inline(paging.resolve_page, request)
        zone = await self._services.recall_service.get_time_zone(request.asker)
        cursor = page.cursor if page else PageCursor(request.created_at)
        context = QueryContext(self._services, request, cursor, zone=zone)
        answer = (await _execute_request(context)).with_zone(zone)
        if answer.topic and not (cursor.is_first_page or request.is_scheduled):
            answer = attrs.evolve(answer, quoted_requests=((request.id, request.asker),))
        return paging.select_page(answer, page) if page else answer


async def _execute_request(context: QueryContext) -> Answer:
    if context.request.is_scheduled:
        return await catchup.compose_scheduled_post(context)
    command = context.request.command
    declaration = COMMANDS[command.name]
    if isinstance(declaration, Mutation):
        return await _execute_deferred_mutation(declaration, context)
    try:
        handler = INTENT_HANDLERS.get(command.intent)
        if handler and (answer := await handler(context, command.argument)):
            return answer
        return await declaration.handler(context, declaration.permission(context, command))
    except InvalidArgument:
        return build_usage_answer(declaration.name)
    except CommandDeclined as error:
        return Answer([error.reason])


async def _execute_deferred_mutation(declaration: Mutation[Any], context: QueryContext) -> Answer:
    if not declaration.resolve_argument:
        raise LookupError(f"command {declaration.name} declares no resolve_argument")
    try:
        argument = await declaration.resolve_argument(context)
    except CommandDeclined as error:
        return Answer([error.reason], declines=True)
    request = attrs.evolve(context.request, command=Command(declaration.name, argument))
    memory_writer = context.recall_service.memory_writer
    return await context.recall_service.journal.write(
        lambda db: execute_mutation(build_chat_context(db, memory_writer, request, time.time()))
    )
