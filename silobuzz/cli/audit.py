"""`silobuzz audit`."""

import time

import attrs
import click

from silobuzz.cli.operating import open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.journal.tables import audit
from silobuzz.journal.tables.audit import AuditRecord
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.lifecycle.review import describe_audited_caller
from silobuzz.settings import model


@click.command("audit")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 10**6), default=50, show_default=True, help="How many."
)
@click.option("--caller", default="", help="Only this caller: a name, or the start of a hex key.")
@json_option
def command(limit: int, caller: str, as_json: bool) -> None:
    """Show the latest calls of other agents, approvals and grants, oldest first."""
    with open_existing_journal(model.load_settings()) as journal:
        records = journal.read_blocking(audit.list_records, limit, sanitize_text(caller))
    text = "\n".join(map(_format_record, records)) or "Nothing is on record."
    print_report(as_json, [attrs.asdict(record) for record in records], text)


def _format_record(record: AuditRecord) -> str:
    timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.at))
    fields = [
        timestamp,
        describe_audited_caller(record),
        record.via,
        record.operation,
        record.outcome,
        record.place,
        " ".join(map(shorten_id, record.memories)),
    ]
    return "  ".join(collapse_whitespace(field) for field in fields if field)
