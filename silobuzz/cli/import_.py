"""`silobuzz import`."""

import contextlib
import time
from pathlib import Path

import attrs
import click
import trio

from silobuzz.archive.importer import import_staged
from silobuzz.archive.items import ImportSource
from silobuzz.archive.package import open_package
from silobuzz.archive.staging import open_staging
from silobuzz.cli.index import index_after_import
from silobuzz.cli.operating import open_or_create_journal, resolve_bucket
from silobuzz.cli.output import json_option, print_report, show_progress
from silobuzz.cli.slack_import import import_export
from silobuzz.common.errors import OperatorError
from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.memory import Bucket
from silobuzz.journal import deletion_log
from silobuzz.services.answers.formatting import format_count
from silobuzz.settings import model
from silobuzz.settings.model import Settings
from silobuzz.transports.slack.export.layout import open_export


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--bucket", help="Where a package's memory of no channel goes.  [default: SILO_ID]")
@click.option(
    "--include-private",
    "includes_private",
    is_flag=True,
    help="Also import a Slack export's private channels and DMs, which stay private.",
)
@click.option(
    "--index/--no-index",
    "should_index",
    default=None,
    help="Run `silobuzz index` afterwards.  [default: for a Slack export, if it is small or this"
    " is a terminal]",
)
@json_option
def command(
    file: Path, bucket: str | None, includes_private: bool, should_index: bool | None, as_json: bool
) -> None:
    """Add a Slack export, zipped or unpacked, or a .silo package."""
    settings = model.load_settings()
    resolved_bucket = resolve_bucket(bucket, settings)
    with contextlib.nullcontext() if file.suffix == ".silo" else open_export(file) as export:
        if not export:
            _import_package(file, resolved_bucket, settings, as_json)
            should_index = bool(should_index)
        elif resolved_bucket != settings.silo_id:
            raise OperatorError(
                "--bucket does not apply to a Slack export."
                " Name its channels in SILO_CHANNEL_MAP to put them in another bucket."
            )
        else:
            import_export(export, settings, includes_private=includes_private, as_json=as_json)
    index_after_import(settings, should_index)


def _import_package(file: Path, bucket: Bucket, settings: Settings, as_json: bool) -> None:
    bucket_channel = get_bucket_channel(bucket)
    bucket_channels = frozenset(map(get_bucket_channel, settings.buckets.list_configured()))
    with open_staging() as staging:
        with (
            open_package(file) as package,
            show_progress("Checking", package.size_bytes) as advance,
        ):
            source = ImportSource(
                package.manifest, bucket_channel, bucket_channels, int(time.time())
            )
            staging.load_package(package, source, advance)
        with (
            open_or_create_journal(settings) as journal,
            show_progress("Importing", staging.item_count) as advance,
        ):
            trio.run(
                deletion_log.apply_deletions, journal, deletion_log.read_from_file(journal.path)
            )
            counts = trio.run(import_staged, journal, staging, source, advance)
    verified = f", {counts.verified:,} of them with a signed event that verifies"
    added = format_count(counts.added, "memory", "memories")
    lines = [f"Imported {added}{verified if counts.verified or not settings.uses_slack else ''}."]
    if counts.skipped:
        lines.append(f"Skipped {counts.skipped:,} that are here already or have been forgotten.")
    if counts.entities:
        lines.append(
            f"Added {format_count(counts.entities, 'entity or topic', 'entities and topics')}."
        )
    if counts.skipped_annotations:
        lines.append(f"Skipped {counts.skipped_annotations:,} invalid or excess entities or links.")
    if counts.closed_channels:
        lines.append(
            f"The memory of {format_count(counts.closed_channels, 'channel')} not known to be open"
            " can be recalled only from the shell, until the agent is added there."
        )
    print_report(as_json, attrs.asdict(counts), *lines)
