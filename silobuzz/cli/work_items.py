"""What `silobuzz todos`, `blocked`, `done` and `reopen` share."""

import sqlite3
import time
from collections.abc import Awaitable, Callable

import click
import trio

from silobuzz.cli import result_items
from silobuzz.cli.operating import open_recall_service, sync_deletion_log
from silobuzz.cli.output import print_next_cursor
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.answers import Answer, Paragraph
from silobuzz.domain.audience import Operator
from silobuzz.domain.memory import Memory
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.recall import RecallResult
from silobuzz.services.commands.context import TransactionContext, build_operator_context
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.settings import model
from silobuzz.transports.links import replace_message_links

limit_option = click.option(
    "-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True
)


def print_open_items(
    list_items: Callable[..., Awaitable[RecallResult]],
    name: str,
    limit: int,
    cursor: PageCursor,
    *,
    as_json: bool,
    empty_text: str,
) -> None:
    """Print the result of `list_items`, for the person called `name` unless that is empty."""

    async def load_items() -> RecallResult:
        arguments = FilterArguments(author=sanitize_text(name) or None)
        person = (await load_filter(service, Operator(), arguments)).author
        return await list_items(
            service, Operator(), person, limit, is_relevant=lambda item: not cursor.has_shown(item)
        )

    with open_recall_service(model.load_settings()) as service:
        result = trio.run(load_items)
    result_items.print_items(result, as_json=as_json, empty_text=empty_text)
    print_next_cursor(cursor.get_next_token(result.items, has_more=result.has_more))


def update_item(handler: Callable[[TransactionContext, Memory], Answer], id_text: str) -> None:
    """Run `handler` on the memory that `id_text` identifies, and print its answer."""

    def run_handler(db: sqlite3.Connection) -> Answer:
        context = build_operator_context(db, service.memory_writer, time.time())
        return handler(context, context.find_memory(sanitize_text(replace_message_links(id_text))))

    with open_recall_service(model.load_settings()) as service:
        try:
            answer = service.journal.write_blocking(run_handler)
        except CommandDeclined as error:
            raise OperatorError(collapse_whitespace(error.reason.plain_text)) from None
        trio.run(sync_deletion_log, service.journal)
    click.echo(
        " ".join(block.plain_text for block in answer.blocks if isinstance(block, Paragraph))
    )
