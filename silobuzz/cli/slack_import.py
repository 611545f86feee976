"""`silobuzz import`, for a Slack export."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs
import click
import trio

from silobuzz.app.directory_lock import is_served
from silobuzz.cli.operating import (
    build_operator_writer,
    finish_erasure,
    open_or_create_journal,
)
from silobuzz.cli.output import print_report, show_progress
from silobuzz.common.errors import InvalidArchive
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import ChannelId
from silobuzz.journal import deletion_log
from silobuzz.journal.tables import channels
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.ingest.archived_history import ArchiveWriter
from silobuzz.settings.model import Settings
from silobuzz.transports.slack.account import load_account
from silobuzz.transports.slack.connection.conversations import load_current_ids
from silobuzz.transports.slack.export.importer import ExportImporter, select_conversations
from silobuzz.transports.slack.export.layout import Export

_JOURNAL_BYTES_PER_ROW = 600


@attrs.frozen(kw_only=True)
class _Report:
    """The keys of `--json`."""

    added: int
    skipped: int
    channels: int
    closed_channels: int
    omitted_private_channels: int
    omitted_departed_channels: int
    omitted_directories: int
    notices: int
    requests: int
    invalid: int


def import_export(
    export: Export, settings: Settings, *, includes_private: bool, as_json: bool
) -> None:
    known_channels, first_ids = _load_channels(settings)
    export, account = (
        export.replace_channel_ids(first_ids),
        load_account(settings.silobuzz_data_dir),
    )
    selection = select_conversations(export, known_channels, includes_private=includes_private)
    files = selection.list_files()
    with show_progress("Checking", sum(file.size_bytes for file in files)) as advance:
        row_count = export.count_rows(files, advance)
    if known_channels.keys().isdisjoint(c.channel.id for c, _ in selection.files):
        _check_free_space(export.path, settings.silobuzz_data_dir, row_count)
    with open_or_create_journal(settings) as journal:
        trio.run(deletion_log.apply_deletions, journal, deletion_log.read_from_file(journal.path))
        with show_progress("Importing", row_count) as advance:
            importer = ExportImporter(
                export=export,
                journal=journal,
                writer=ArchiveWriter(build_operator_writer(journal, settings), settings.limits),
                handles=settings.handles,
                agent_ids=[account.agent_id] if account else [],
                is_journal_shared=lambda: is_served(settings.silobuzz_data_dir),
                report_progress=advance,
            )
            try:
                trio.run(importer.import_selection, selection)
            except KeyboardInterrupt:
                raise click.ClickException("Interrupted. Repeat the command to continue.") from None
        # An edit or a deletion may have removed text. A running agent or console scrubs by itself.
        if not is_served(settings.silobuzz_data_dir):
            trio.run(finish_erasure, journal)
    report = _Report(
        **attrs.asdict(importer.message_counts),
        **attrs.asdict(importer.row_counts),
        channels=sum(map(bool, importer.authors_by_channel.values())),
        closed_channels=sum(not c.channel.is_open for c, _ in selection.files),
        omitted_private_channels=selection.private_count,
        omitted_departed_channels=selection.departed_count,
        omitted_directories=export.unlisted_count,
    )
    print_report(as_json, attrs.asdict(report), *_describe_report(report))


def _load_channels(settings: Settings) -> tuple[Mapping[ChannelId, Channel], dict[str, ChannelId]]:
    """Return the known channels, and the journal's id for each id that Slack has changed.

    It creates no journal, since the export may be refused.
    """
    if not settings.journal_path.exists():
        return {}, {}
    with open_or_create_journal(settings) as journal:
        current_ids = journal.read_blocking(load_current_ids)
        first_ids = {current: first for first, current in current_ids.items()}
        return journal.read_blocking(channels.get_channels), first_ids


def _check_free_space(export_path: Path, data_directory: Path, row_count: int) -> None:
    directory = data_directory.resolve()
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    required_bytes = row_count * _JOURNAL_BYTES_PER_ROW
    if (free_bytes := shutil.disk_usage(existing).free) < required_bytes:
        raise InvalidArchive(
            export_path,
            f"it needs at least {required_bytes / 1e6:,.0f} MB in {directory},"
            f" and {free_bytes / 1e6:,.0f} MB are free",
        )


def _describe_report(report: _Report) -> Iterator[str]:
    messages = format_count(report.added, "message")
    yield f"Imported {messages} from {format_count(report.channels, 'channel')}."
    if report.skipped:
        yield f"Skipped {report.skipped:,} already imported, forgotten, expired or opted out."
    omitted = [
        format_count(count, *nouns)
        for count, *nouns in (
            (report.notices, "notice or empty message", "notices and empty messages"),
            (report.requests, "command or agent message", "commands and agent messages"),
            (report.invalid, "row with no valid `ts`", "rows with no valid `ts`"),
        )
        if count
    ]
    if omitted:
        yield f"Not stored: {', '.join(omitted)}."
    private_nouns = "private channel or DM", "private channels and DMs"
    if count := report.closed_channels:
        yield (
            f"The memory of {format_count(count, *private_nouns)} is for the operator only,"
            " until the agent is added there."
        )
    if count := report.omitted_private_channels:
        yield f"Left out {format_count(count, *private_nouns)}. --include-private adds them."
    if count := report.omitted_departed_channels:
        yield f"Left out {format_count(count, 'channel')} from which the agent was removed."
    if count := report.omitted_directories:
        directories = format_count(count, "directory", "directories")
        yield f"Left out {directories} that the export does not list as a channel."
