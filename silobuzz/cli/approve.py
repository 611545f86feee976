"""`silobuzz approve`."""

import sqlite3
import time

import attrs
import click
import trio

from silobuzz.cli.operating import build_operator_writer, open_existing_journal
from silobuzz.cli.pending import resolve_proposals
from silobuzz.domain.memory import Memory
from silobuzz.domain.replication import ReplicationRoute
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import build_operator_context
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings import model
from silobuzz.stores.registry import get_active_policy


@click.command("approve")
@click.argument("ids", nargs=-1, required=True)
def command(ids: tuple[str, ...]) -> None:
    """Make memories of proposals."""
    for proposal in trio.run(_open_and_approve, ids):
        click.echo(f"Approved {shorten_id(proposal.id)}.")


async def _open_and_approve(ids: tuple[str, ...]) -> list[Memory]:
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        return await journal.write(
            _approve_proposals, build_operator_writer(journal, settings), ids
        )


def _approve_proposals(
    db: sqlite3.Connection, memory_writer: MemoryWriter, ids: tuple[str, ...]
) -> list[Memory]:
    # The agent's own store: its mode may have come from a flag, which this command cannot see.
    if policy := get_active_policy(db):
        memory_writer = attrs.evolve(memory_writer, route=ReplicationRoute(policy))
    context = build_operator_context(db, memory_writer, time.time())
    proposals = resolve_proposals(context, ids)
    for proposal in proposals:
        mutations.approve_proposal(context, proposal)
    return proposals
