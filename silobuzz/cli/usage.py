"""`silobuzz usage`."""

import time

import attrs
import click

from silobuzz.cli.operating import open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.text import collapse_whitespace
from silobuzz.journal.tables import caller_usage
from silobuzz.journal.tables.caller_usage import CallerUsage
from silobuzz.services.access.usage import describe_caller
from silobuzz.settings import model

_HEADER = f"{'Requests':>9} {'Prompt tokens':>14} {'Reply tokens':>13}  {'Via':8} Caller"


@click.command("usage")
@click.option(
    "--days",
    "day_count",
    type=click.IntRange(1, caller_usage.RETENTION_DAYS),
    default=30,
    show_default=True,
    help="How many UTC days, including today.",
)
@json_option
def command(day_count: int, as_json: bool) -> None:
    """Show each caller's requests and language model tokens."""
    with open_existing_journal(model.load_settings()) as journal:
        entries = journal.read_blocking(caller_usage.sum_usage, day_count, time.time())
    lines = [_HEADER, *map(_format_entry, entries)] if entries else ["No usage is on record."]
    print_report(as_json, [attrs.asdict(entry) for entry in entries], *lines)


def _format_entry(usage: CallerUsage) -> str:
    return (
        f"{usage.request_count:9,} {usage.prompt_tokens:14,} {usage.completion_tokens:13,}"
        f"  {usage.via or '':8} {collapse_whitespace(describe_caller(usage))}"
    )
