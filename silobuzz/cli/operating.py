"""Shared helpers of the commands that open the journal."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import click
import trio

from silobuzz.app.directory_lock import is_served
from silobuzz.cli.terminal import is_interactive
from silobuzz.common import logs
from silobuzz.common.errors import OperatorError
from silobuzz.domain.memory import Bucket
from silobuzz.journal import deletion_log
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import encodings
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle.scrubber import scrub_files
from silobuzz.settings import model, sources, values
from silobuzz.settings.model import Settings
from silobuzz.transports.codec import JournalCodec

_SCRUB_TIMEOUT_SECONDS = 120

force_option = click.option("--force", is_flag=True, help="Overwrite FILE if it exists.")


def open_existing_journal(settings: Settings) -> Journal:
    """Open the journal, or raise: one created in the wrong directory would look empty."""
    path = settings.journal_path
    if not path.is_file():
        raise OperatorError(
            f"There is no journal at {path.resolve()}."
            " Run this in the agent's directory, or use `silobuzz -C DIRECTORY`."
        )
    return open_or_create_journal(settings)


def open_or_create_journal(settings: Settings) -> Journal:
    logs.configure_logging("warning")  # Standard output is for the result alone.
    try:
        return Journal(settings.journal_path)
    except OSError as error:
        raise OperatorError(f"Cannot use {settings.journal_path}: {error.strerror}.") from None


@contextlib.contextmanager
def open_recall_service(settings: Settings) -> Iterator[RecallService]:
    """Yield a service without a remote store: the journal has every message, in every mode."""
    with open_existing_journal(settings) as journal:
        if journal.read_blocking(encodings.count_backlog):
            print_backlog(journal, settings)
        yield RecallService(journal, build_operator_writer(journal, settings))


def print_backlog(journal: Journal, settings: Settings) -> None:
    """Say on standard error how many memories have no vectors and kinds, and what adds them."""
    memories = format_count(journal.read_blocking(encodings.count_pending), "memory", "memories")
    if is_served(settings.silobuzz_data_dir):
        remedy = "The running silobuzz is indexing them, newest first."
    else:
        expiry = ", and applies RETENTION_DAYS" if settings.retention_days else ""
        remedy = f"`silobuzz index` indexes them{expiry}."
    click.echo(f"Not indexed yet, and found by keyword only: {memories}. {remedy}", err=True)


def build_operator_writer(journal: Journal, settings: Settings) -> MemoryWriter:
    memory_writer = MemoryWriter(settings.buckets, codec=JournalCodec())
    return journal.read_blocking(memory_writer.include_populated_buckets)


def resolve_bucket(bucket_name: str | None, settings: Settings) -> Bucket:
    bucket = settings.silo_id if bucket_name is None else values.normalize_bucket(bucket_name)
    if bucket not in (configured_buckets := settings.buckets.list_configured()):
        raise OperatorError(f"No such bucket. The settings name: {', '.join(configured_buckets)}.")
    return bucket


async def sync_deletion_log(journal: Journal) -> None:
    """Update the deletion log of `journal`, since no agent may be running to do it."""
    try:
        await deletion_log.sync_file(journal)
    except OperatorError as error:
        click.echo(f"Warning: {error}", err=True)


async def finish_erasure(journal: Journal) -> None:
    """Scrub the files of `journal` and update the deletion log, as a running agent would."""
    with trio.move_on_after(_SCRUB_TIMEOUT_SECONDS) as cancel_scope:
        await scrub_files(journal)
    await sync_deletion_log(journal)
    if cancel_scope.cancelled_caught:
        raise OperatorError(
            "It can no longer be recalled, but its text is still in the files,"
            f" since another program is reading {journal.path}."
            " The agent scrubs them when that has ended."
        )


def check_destination(path: Path, settings: Settings, *, force: bool) -> None:
    """Reject the agent's files. Overwriting any other requires `force` or a confirmation."""
    if path.exists() and not path.is_file():
        raise OperatorError(f"{path} is not a plain file. Name a file to write.")
    _check_not_reserved(path, settings)
    for definition in model.load_workspaces():
        try:
            other_settings = model.parse_workspace(definition)
        except OperatorError:
            continue
        _check_not_reserved(path, other_settings)
    if path.exists() and not force:
        if not is_interactive():
            raise OperatorError(
                f"{path} exists. Choose another name, or pass --force to overwrite."
            )
        click.confirm(f"{path} exists. Overwrite it?", abort=True, err=True)


def _check_not_reserved(path: Path, settings: Settings) -> None:
    is_reserved = path.exists() or path.name.startswith(settings.journal_path.name)
    if is_reserved and path.resolve().parent == settings.silobuzz_data_dir.resolve():
        raise OperatorError(f"{path} is in the data directory, and will not be overwritten.")
    secrets = settings.agent_secret_key_path, settings.silo_token_path
    protected_paths = (*secrets, settings.silo_local_path, sources.DOTENV, sources.TOML)
    if path.resolve() in [protected_path.resolve() for protected_path in protected_paths]:
        raise OperatorError(f"{path} is one of the agent's own files, and will not be overwritten.")
