"""One memory with its chain of changes, and the commands that correct it."""

import functools

from starlette.responses import Response

from silobuzz.console.page import Page, PageRequest, Role
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.services.answers import lists
from silobuzz.services.answers.conversations import load_conversation
from silobuzz.services.commands.dispatch import MEMORY_COMMANDS, execute_memory_command

_HISTORY_STEPS_MAX = 3
"""Each step costs a search and a model call. The last one only yields a link to its page."""


async def show_memory(request: PageRequest) -> Response:
    service, viewer = request.services.recall_service, request.viewer
    not_found = ApiError(ErrorCode.NOT_FOUND, "No memory that you may read has that id.")
    found = await service.find_by_id(viewer.readers, request.path_parameters["id"])
    if len(found) != 1 or not found[0].text:
        raise not_found
    memory = found[0]
    history = await lists.get_history(service, viewer.readers, memory, _HISTORY_STEPS_MAX)
    if not (item := next((i for i in history.items if i.memory.id == memory.id), None)):
        raise not_found
    conversation, can_change = await request.read_journal(
        lambda context: (
            load_conversation(context.db, memory, context.readable_channels),
            context.can_change(memory),
        )
    )
    candidates = None
    if can_change and (words := request.query.get("replacement", "").strip()):
        candidates = await service.recall_memories(viewer.readers, words, asker=viewer.key)
    return await request.render_page(
        "memory.html",
        item=item,
        history=history,
        has_later=history.items.index(item) == _HISTORY_STEPS_MAX,
        has_earlier=history.items[::-1].index(item) == _HISTORY_STEPS_MAX,
        conversation=conversation,
        can_change=can_change,
        candidates=candidates,
    )


async def run_command(name: CommandName, request: PageRequest) -> Response:
    """The form's `ids` are the argument of the chat command `name`."""
    command = Command(name, request.form.get("ids", ""))
    return await request.execute_action(
        name, lambda context: execute_memory_command(context, command), "/decisions"
    )


PAGES = (
    Page("/memories/{id}", show_memory, role=Role.MEMBER),
    *(
        Page(
            f"/commands/{name}",
            functools.partial(run_command, name),
            role=Role.MEMBER,
            method="POST",
        )
        for name in MEMORY_COMMANDS
    ),
)
