"""`silobuzz entities`."""

import itertools

import click
import trio

from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.audience import Operator
from silobuzz.services.topics import listing, presentation, serialization
from silobuzz.settings import model


@click.command("entities")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 200), default=20, show_default=True, help="Per type."
)
@json_option
def command(limit: int, as_json: bool) -> None:
    """List the people, customers, projects, systems and identifiers talked about lately."""
    with open_recall_service(model.load_settings()) as service:
        listed = trio.run(listing.list_entities, service, Operator(), limit)
    lines = []
    for entity_type, entries in itertools.groupby(listed, lambda entry: entry.entity.type):
        lines.append(collapse_whitespace(presentation.build_type_heading(entity_type).plain_text))
        texts = (presentation.describe_entity(entry).plain_text for entry in entries)
        lines += (f" - {collapse_whitespace(text)}" for text in texts)
    print_report(as_json, serialization.serialize_entities(listed), *lines or ["There are none."])
