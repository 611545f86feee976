"""`silobuzz backup`."""

from pathlib import Path

import click
import trio

from silobuzz.cli.operating import check_destination, force_option, open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.journal.backup import create_backup
from silobuzz.services.answers.formatting import format_count
from silobuzz.settings import model


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
@force_option
@json_option
def command(file: Path, force: bool, as_json: bool) -> None:
    """Copy the whole journal to a file, while the agent runs."""
    settings = model.load_settings()
    check_destination(file, settings, force=force)
    with open_existing_journal(settings) as journal:
        memory_count = trio.run(create_backup, journal, file)
    print_report(
        as_json,
        {"file": str(file), "memories": memory_count},
        f"Backed up {format_count(memory_count, 'memory', 'memories')} to {file}.",
        "It holds private channels too, and not the agent's key.",
    )
