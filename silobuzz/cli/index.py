"""`silobuzz index`."""

import functools

import click
import trio

from silobuzz.app.directory_lock import is_served
from silobuzz.cli import terminal
from silobuzz.cli.operating import open_existing_journal, print_backlog
from silobuzz.cli.output import show_progress
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import encodings
from silobuzz.services.answers.formatting import format_count
from silobuzz.settings import model
from silobuzz.settings.model import Settings

_UNATTENDED_COUNT_MAX = 3000
"""About half a minute's work for one core."""
_INTERRUPTED_EXIT_CODE = 130


@click.command("index")
def command() -> None:
    """Compute the vectors and kinds that memories lack, newest first. Safe to interrupt.

    A running agent or console does this by itself.
    """
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        _index_journal(journal, settings)


def index_after_import(settings: Settings, should_index: bool | None) -> None:
    """If `should_index` is None, index unless that would block a script for long."""
    with open_existing_journal(settings) as journal:
        if not (pending_count := journal.read_blocking(encodings.count_pending)):
            return
        if should_index is None:
            should_index = terminal.is_interactive() or pending_count <= _UNATTENDED_COUNT_MAX
        if should_index:
            _index_journal(journal, settings)
        else:
            print_backlog(journal, settings)
    click.echo('Try `silobuzz recall "a question"`, or `silobuzz console`.', err=True)


def _index_journal(journal: Journal, settings: Settings) -> None:
    if not is_served(settings.silobuzz_data_dir):
        try:
            trio.run(_run_indexer, settings)
        except* KeyboardInterrupt:
            print_backlog(journal, settings)
            raise click.exceptions.Exit(_INTERRUPTED_EXIT_CODE) from None
    if journal.read_blocking(encodings.count_pending, 1):
        print_backlog(journal, settings)
    else:
        click.echo("Everything is indexed.", err=True)


async def _run_indexer(settings: Settings) -> None:
    from silobuzz.app.offline import open_offline_indexer

    should_stop = functools.partial(is_served, settings.silobuzz_data_dir)
    async with open_offline_indexer(settings) as indexer:
        if (pending_count := await indexer.count_pending()) > _UNATTENDED_COUNT_MAX:
            click.echo(
                f"Indexing {pending_count:,} memories, newest first. Keyword search works"
                " meanwhile. Ctrl-C stops, and `silobuzz index` continues.",
                err=True,
            )
        with show_progress("Indexing", pending_count) as advance:
            await indexer.index_memories(advance, should_stop)
        with show_progress("Distilling", await indexer.count_episodes()) as advance:
            await indexer.distill_episodes(advance, should_stop)
        if expired_count := await indexer.finish_indexing(should_stop):
            messages = format_count(expired_count, "message")
            click.echo(f"Expired {messages} older than RETENTION_DAYS.", err=True)
