"""`silobuzz subscriptions`."""

import sqlite3
from typing import Any

import click
import trio

from silobuzz.cli.operating import build_operator_writer, finish_erasure, open_existing_journal
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.ids import shorten_user_id
from silobuzz.journal.tables import people, subscriptions
from silobuzz.services.catchup.subscriptions import describe_subscription, find_by_id
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.settings import model


@click.command("subscriptions")
@click.option("--end", "ended_id", metavar="ID", help="End this one, and list the others.")
@json_option
def command(ended_id: str | None, as_json: bool) -> None:
    """List the digests and watches that the agent posts."""
    settings = model.load_settings()
    with open_existing_journal(settings) as journal:
        if ended_id is not None:
            journal.write_blocking(_end_subscription, ended_id)
            trio.run(finish_erasure, journal)
        entries = journal.read_blocking(_load_entries, build_operator_writer(journal, settings))
    print_report(as_json, entries, *map(_format_entry, entries) if entries else ["There are none."])


def _end_subscription(db: sqlite3.Connection, id_text: str) -> None:
    if not (ended := find_by_id(subscriptions.list_subscriptions(db), id_text)):
        raise OperatorError(
            f"No subscription has the id {collapse_whitespace(id_text)[:70]}."
            " `silobuzz subscriptions` lists them."
        )
    subscriptions.delete_subscriptions(db, ended)


def _load_entries(db: sqlite3.Connection, memory_writer: MemoryWriter) -> list[dict[str, Any]]:
    audience, names = memory_writer.get_audience(db), people.get_people(db).names
    views = (describe_subscription(db, audience, s) for s in subscriptions.list_subscriptions(db))
    return [
        {
            "id": view.subscription.id,
            "frequency": view.subscription.schedule.frequency,
            "schedule": view.schedule_text,
            "topic": view.subscription.topic or None,
            "source_channels": view.source_names,
            "channel": view.subscription.channel,
            "channel_name": audience.channels[view.subscription.channel].name,
            "subscriber": view.subscription.subscriber,
            "subscriber_name": names.get(view.subscription.subscriber),
        }
        for view in views
    ]


def _format_entry(entry: dict[str, Any]) -> str:
    sources = ", ".join(entry["source_channels"])
    digest = f"digest of {sources}" if sources else "digest"
    subject = f"changes about “{entry['topic']}”" if entry["topic"] else digest
    subscriber = entry["subscriber_name"] or shorten_user_id(entry["subscriber"])
    details = f"{subject}, {entry['schedule']}, in {entry['channel_name']}, for {subscriber}"
    return f"{entry['id'][:8]}  {collapse_whitespace(details)}"
