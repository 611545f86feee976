"""`silobuzz export`."""

from pathlib import Path

import click

from silobuzz.archive.exporter import Exporter
from silobuzz.cli.operating import (
    build_operator_writer,
    check_destination,
    force_option,
    open_existing_journal,
)
from silobuzz.cli.output import json_option, print_report, show_progress
from silobuzz.services.answers.formatting import format_count
from silobuzz.settings import model


@click.command("export")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--private", is_flag=True, help="Include private channels, DMs and channels left.")
@force_option
@json_option
def command(file: Path, private: bool, force: bool, as_json: bool) -> None:
    """Write the memory of open channels as a .silo package."""
    settings = model.load_settings()
    check_destination(file, settings, force=force)
    with open_existing_journal(settings) as journal:
        exporter = Exporter(journal, build_operator_writer(journal, settings), private)
        counts = exporter.count_memories()
        with show_progress("Exporting", counts.exportable) as advance:
            memory_count = exporter.write_package(file, advance)
    lines = [f"Exported {format_count(memory_count, 'memory', 'memories')} to {file}."]
    if counts.private:
        lines.append(f"Left out {counts.private:,} of channels that are not open; see --private.")
    if counts.not_resharable:
        lines.append(f"Left out {counts.not_resharable:,} from packages that forbid resharing.")
    omitted_counts = {"private": counts.private, "not_resharable": counts.not_resharable}
    print_report(
        as_json, {"file": str(file), "memories": memory_count, "left_out": omitted_counts}, *lines
    )
