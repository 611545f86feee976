"""`silobuzz experts`."""

import click
import trio

from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import json_option, print_report
from silobuzz.cli.result_items import format_item, serialize_item
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.audience import Operator
from silobuzz.services.topics import presentation, serialization
from silobuzz.services.topics.experts import find_experts
from silobuzz.settings import model


@click.command("experts")
@click.argument("name", nargs=-1, required=True)
@json_option
def command(name: tuple[str, ...], as_json: bool) -> None:
    """List who knows about NAME, with their evidence, from private channels too."""
    with open_recall_service(model.load_settings()) as service:
        report = trio.run(find_experts, service, Operator(), sanitize_text(" ".join(name)))
    if not report:
        print_report(as_json, [], presentation.NO_EXPERT_TEXT)
        return
    names, lines = report.display_names, []
    for expert in report.experts:
        lines.append(collapse_whitespace(presentation.describe_expert(expert, names).plain_text))
        lines += (f" - {format_item(item, names)}" for item in expert.evidence)
    document = serialization.serialize_experts(report, lambda item: serialize_item(item, names))
    print_report(as_json, document, *lines)
