"""`silobuzz todos`."""

import click

from silobuzz.cli.output import cursor_option, json_option
from silobuzz.cli.work_items import limit_option, print_open_items
from silobuzz.domain.paging import PageCursor
from silobuzz.services.commitments.open_items import list_open_items


@click.command("todos")
@click.argument("person", nargs=-1)
@limit_option
@cursor_option
@json_option
def command(person: tuple[str, ...], limit: int, cursor: PageCursor, as_json: bool) -> None:
    """List open action items, overdue ones first.

    PERSON is a name, an npub, a hex key or a Slack member ID.
    """
    empty_text = "There are no open action items."
    print_open_items(
        list_open_items, " ".join(person), limit, cursor, as_json=as_json, empty_text=empty_text
    )
