"""`silobuzz thread`."""

import click
import trio

from silobuzz.cli import result_items
from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option, print_next_cursor
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers.threads import fetch_thread
from silobuzz.settings import model
from silobuzz.transports.links import replace_message_links


@click.command("thread")
@click.argument("message")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=100, show_default=True)
@cursor_option
@json_option
def command(message: str, limit: int, cursor: PageCursor, as_json: bool) -> None:
    """Print the thread of MESSAGE, which is a link or an id, oldest first."""
    with open_recall_service(model.load_settings()) as recall_service:
        result = trio.run(
            fetch_thread, recall_service, Operator(), replace_message_links(message), limit, cursor
        )
    result_items.print_items(
        result, as_json=as_json, empty_text="The thread has no further messages.", is_full_text=True
    )
    print_next_cursor(cursor.get_next_token(result.items, has_more=result.has_more))
