"""`silobuzz reject`."""

import sqlite3
import time

import click
import trio

from silobuzz.cli.operating import build_operator_writer, finish_erasure, open_existing_journal
from silobuzz.cli.pending import resolve_proposals
from silobuzz.domain.memory import Memory
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import build_operator_context
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings import model


@click.command("reject")
@click.argument("ids", nargs=-1, required=True)
def command(ids: tuple[str, ...]) -> None:
    """Erase proposals."""
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        rejected = journal.write_blocking(
            _reject_proposals, build_operator_writer(journal, settings), ids
        )
        trio.run(finish_erasure, journal)
    for proposal in rejected:
        click.echo(f"Rejected and erased {shorten_id(proposal.id)}.")


def _reject_proposals(
    db: sqlite3.Connection, memory_writer: MemoryWriter, ids: tuple[str, ...]
) -> list[Memory]:
    context = build_operator_context(db, memory_writer, time.time())
    proposals = resolve_proposals(context, ids)
    for proposal in proposals:
        mutations.reject_proposal(context, proposal)
    return proposals
