"""`silobuzz memories`."""

from typing import Unpack

import click
import trio

from silobuzz.cli import result_items
from silobuzz.cli.filter_options import FilterOptions, add_filter_options, channel_option
from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option, print_next_cursor
from silobuzz.domain.audience import Operator
from silobuzz.domain.filters import NO_FILTER
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers import lists
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.settings import model


@click.command("memories")
@channel_option
@add_filter_options
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@cursor_option
@json_option
def command(
    channel: str | None,
    limit: int,
    cursor: PageCursor,
    as_json: bool,
    **filters: Unpack[FilterOptions],
) -> None:
    """List the latest decisions, action items, facts and notes."""
    arguments = FilterArguments(channel=channel, **filters)
    with open_recall_service(model.load_settings()) as service:
        memory_filter = trio.run(
            load_filter, service, Operator(), arguments, None, cursor.started_at
        )
        result = trio.run(lists.list_latest, service, Operator(), limit, memory_filter, cursor)
    is_filtered = memory_filter != NO_FILTER
    empty_text = "No memories match." if is_filtered else "There are no memories yet."
    result_items.print_items(result, as_json=as_json, empty_text=empty_text)
    print_next_cursor(cursor.get_next_token(result.items, has_more=result.has_more))
