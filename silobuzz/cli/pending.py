"""`silobuzz pending`."""

import sqlite3
import time

import click

from silobuzz.cli.operating import build_operator_writer, open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.memory import Memory
from silobuzz.services.answers.formatting import format_date, shorten_id
from silobuzz.services.commands.context import TransactionContext, build_operator_context
from silobuzz.services.commands.queries import load_proposals
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings import model


@click.command("pending")
@json_option
def command(as_json: bool) -> None:
    """List, in full, what other agents propose to remember."""
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        entries = journal.read_blocking(_load_entries, build_operator_writer(journal, settings))
    print_report(
        as_json, entries, "\n".join(map(_format_entry, entries)) or "No proposals are waiting."
    )


def resolve_proposals(context: TransactionContext, id_texts: tuple[str, ...]) -> list[Memory]:
    """Return the proposal for each of `id_texts`. Raise `OperatorError` if one has no match."""
    proposals = []
    for id_text in id_texts:
        match context.find_proposals(id_text):
            case [proposal]:
                proposals.append(proposal)
            case _:
                raise OperatorError(
                    f"{collapse_whitespace(id_text)[:70]} is not the id of one waiting proposal,"
                    " so nothing was changed. `silobuzz pending` lists them."
                )
    return list(dict.fromkeys(proposals))


def _format_entry(entry: dict[str, str]) -> str:
    summary = "{kind}, {credit}, for {place}, {date}".format_map(entry)
    content = collapse_whitespace(entry["content"])
    return f"{entry['short_id']}  {collapse_whitespace(summary)}\n    {content}"


def _load_entries(db: sqlite3.Connection, memory_writer: MemoryWriter) -> list[dict[str, str]]:
    result = load_proposals(build_operator_context(db, memory_writer, time.time()))
    return [
        {
            "id": proposal.id,
            "short_id": shorten_id(proposal.id),
            "kind": proposal.kind.value,
            "content": proposal.text,
            "author": proposal.author,
            "credit": proposal.credit,
            "channel": proposal.channel,
            "place": result.display_names.get_channel_name(proposal) or proposal.channel,
            "date": format_date(proposal, result.display_names.zone),
        }
        for proposal in (item.memory for item in result.items)
    ]
