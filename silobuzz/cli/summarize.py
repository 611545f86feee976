"""`silobuzz summarize`."""

import click
import trio

from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import cursor_option, json_option
from silobuzz.cli.overviews import print_overview
from silobuzz.domain.audience import Operator
from silobuzz.domain.paging import PageCursor
from silobuzz.services.catchup import threads
from silobuzz.services.catchup.presentation import THREAD_TASK
from silobuzz.settings import model
from silobuzz.transports.links import replace_message_links


@click.command("summarize")
@click.argument("message")
@cursor_option
@json_option
def command(message: str, cursor: PageCursor, as_json: bool) -> None:
    """Summarize the thread of MESSAGE, which is a link or an id, outcome first."""
    settings = model.load_settings()
    with open_recall_service(settings) as service:

        async def print_summary() -> None:
            overview = await threads.summarize_reference(
                service, Operator(), replace_message_links(message), cursor
            )
            await print_overview(settings, service, overview, THREAD_TASK, cursor, as_json=as_json)

        trio.run(print_summary)
