"""`silobuzz recall`."""

import functools
from typing import Unpack

import click
import trio

from silobuzz.cli import result_items
from silobuzz.cli.filter_options import FilterOptions, add_filter_options, channel_option
from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option, print_next_cursor
from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.text import sanitize_text
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.journal.tables import encodings
from silobuzz.models.embedding import load_embedder
from silobuzz.search.engine import get_encoder_name
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.recall import RecallService
from silobuzz.settings import model


@click.command("recall")
@click.argument("words", nargs=-1)
@channel_option
@add_filter_options
@click.option("-n", "--limit", type=click.IntRange(1, 100), default=5, show_default=True)
@cursor_option
@json_option
def command(
    words: tuple[str, ...],
    channel: str | None,
    limit: int,
    cursor: PageCursor,
    as_json: bool,
    **filters: Unpack[FilterOptions],
) -> None:
    """Search the memory of every channel, private ones too.

    With a filter and no WORDS, list the newest matches.
    """
    arguments = FilterArguments(channel=channel, **filters)
    if not words and arguments == FilterArguments():
        raise click.UsageError("Give WORDS, or --channel, --author, --since or --until.")
    settings, question = model.load_settings(), sanitize_text(" ".join(words))
    with open_recall_service(settings) as recall_service:
        memory_filter = trio.run(
            load_filter, recall_service, Operator(), arguments, None, cursor.started_at
        )
        _load_embedding_model(recall_service, settings.embedding_model)
        result = trio.run(
            lambda: recall_service.recall_memories(
                Operator(), question, limit=limit, memory_filter=memory_filter, cursor=cursor
            )
        )
    result_items.print_items(
        result, as_json=as_json, empty_text="Nothing is remembered about that.", query=question
    )
    print_next_cursor(cursor.get_next_token(result.items, has_more=result.has_more))


def _load_embedding_model(recall_service: RecallService, name: str | None) -> None:
    """Load the model `name` only if the agent has indexed with it, which spares a download."""
    stored_name = recall_service.journal.read_blocking(encodings.get_encoder_name)
    if not name or stored_name != get_encoder_name(name):
        return
    print_notice = functools.partial(click.echo, err=True)
    try:
        recall_service.search.extra_embedder = load_embedder(name, print_notice)
    except (Outage, OperatorError) as error:
        print_notice(f"Searching without EMBEDDING_MODEL: {error}")
