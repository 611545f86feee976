"""`silobuzz console`."""

import signal
import time
import webbrowser
from pathlib import Path

import click
import trio

from actors import Escalation
from silobuzz.app.directory_lock import CONSOLE_LOCK, acquire_lock, get_lock_time, is_served
from silobuzz.cli.operating import open_existing_journal
from silobuzz.cli.output import show_progress
from silobuzz.common.errors import OperatorError
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import console_credentials, encodings
from silobuzz.settings import model
from silobuzz.settings.model import Settings

_POLL_SECONDS = 1
_START_POLL_SECONDS = 0.02


@click.command("console")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--sign-out-all", is_flag=True, help="End every session and link, and print none.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The loopback port to serve on if no agent is running.  [default: a free one]",
)
def command(no_browser: bool, sign_out_all: bool, port: int) -> None:
    """Print a one-time link that signs the operator in to the web console, and open it.

    If no agent is running, this command serves the console until it is stopped.
    """
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        if sign_out_all:
            journal.write_blocking(console_credentials.delete_all)
            click.echo("Ended every session and link.")
            return
        if is_served(settings.silobuzz_data_dir):
            origin = _get_served_origin(journal, settings)
            link = journal.write_blocking(console_credentials.issue_link, origin, time.time())
            _show_link(link, no_browser)
            return
    with acquire_lock(settings.silobuzz_data_dir, CONSOLE_LOCK):
        try:
            trio.run(_serve_console, settings, port, no_browser)
        except* Escalation as escalated:
            cause = escalated.exceptions[0]
            raise OperatorError(f"Giving up: {cause}. The log above says why.") from None


def _get_served_origin(journal: Journal, settings: Settings) -> str:
    if origin := journal.read_blocking(console_credentials.get_origin):
        return origin
    if get_lock_time(settings.silobuzz_data_dir) is None:
        raise OperatorError("Another `silobuzz console` is starting. Try again.")
    if settings.silobuzz_listen:
        raise OperatorError("The agent has no port yet. Restart it to apply SILOBUZZ_LISTEN.")
    raise OperatorError("The agent has no port. Set SILOBUZZ_LISTEN=127.0.0.1:8767 and restart it.")


def _show_link(link: str, no_browser: bool) -> None:
    minutes = console_credentials.LINK_LIFETIME_SECONDS // 60
    click.echo(f"This link signs in the operator, once, within {minutes} minutes:", err=True)
    click.echo(link)
    if not no_browser:
        webbrowser.open(link)


async def _serve_console(settings: Settings, port: int, no_browser: bool) -> None:
    from silobuzz.app.offline import open_offline_console

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with open_offline_console(settings, port) as console, trio.open_nursery() as nursery:
            nursery.start_soon(console.root.run)
            nursery.start_soon(_announce_console, console.journal, no_browser)
            nursery.start_soon(_yield_to_agent, settings.silobuzz_data_dir, nursery.cancel_scope)
            await anext(signals)
            nursery.cancel_scope.cancel()


async def _announce_console(journal: Journal, no_browser: bool) -> None:
    """Show the link once the port is open, and then the progress of indexing."""
    while not (origin := await journal.read(console_credentials.get_origin)):  # noqa: ASYNC110
        await trio.sleep(_START_POLL_SECONDS)
    link = await journal.write(console_credentials.issue_link, origin, time.time())
    click.echo("No agent is running, so this command serves the console. Ctrl-C stops.", err=True)
    # A text-mode browser does not return until it is closed.
    await trio.to_thread.run_sync(_show_link, link, no_browser, abandon_on_cancel=True)
    pending_count = await journal.read(encodings.count_pending)
    with show_progress("Indexing", pending_count) as advance:
        while previous_count := pending_count:
            await trio.sleep(_POLL_SECONDS)
            pending_count = await journal.read(encodings.count_pending)
            advance(previous_count - pending_count)


async def _yield_to_agent(data_directory: Path, cancel_scope: trio.CancelScope) -> None:
    while get_lock_time(data_directory) is None:  # noqa: ASYNC110 - It is another process.
        await trio.sleep(_POLL_SECONDS)
    click.echo("An agent has started. Run `silobuzz console` again for its console.", err=True)
    cancel_scope.cancel()
