"""`silobuzz digest`."""

import click
import trio

from silobuzz.cli.filter_options import add_period_options, channel_option
from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option
from silobuzz.cli.overviews import print_overview
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.catchup import digests, presentation
from silobuzz.services.catchup.scopes import DigestScope
from silobuzz.settings import model


@click.command("digest")
@channel_option
@add_period_options
@click.option("--topic", default="", metavar="NAME", help="Only this topic.")
@click.option("-n", "--limit", type=click.IntRange(1, 100), default=20, show_default=True)
@cursor_option
@json_option
def command(
    topic: str, limit: int, cursor: PageCursor, as_json: bool, **filters: str | None
) -> None:
    """Print what happened, by topic: by default in the last week, in private channels too."""
    settings, topic = model.load_settings(), collapse_whitespace(sanitize_text(topic))
    with open_recall_service(settings) as service:

        async def print_digest() -> None:
            arguments = FilterArguments(**filters)
            memory_filter = await load_filter(
                service, Operator(), arguments, None, cursor.started_at
            )
            scope = DigestScope.from_filter(memory_filter)
            digest = await digests.build_digest(
                service, Operator(), scope, cursor, limit=limit, topic=topic
            )
            task = presentation.build_digest_task(topic)
            await print_overview(settings, service, digest.overview, task, cursor, as_json=as_json)

        trio.run(print_digest)
