"""`silobuzz topic`."""

import itertools
import time

import click
import trio

from silobuzz.cli.operating import open_recall_service
from silobuzz.cli.output import json_option, print_report
from silobuzz.cli.overviews import format_summary, serialize_summary
from silobuzz.cli.result_items import format_item, serialize_item
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.domain.answers import Section
from silobuzz.domain.audience import Operator
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import CitedSummary
from silobuzz.services.topics import presentation, serialization
from silobuzz.services.topics.status import TopicStatus, get_topic_status
from silobuzz.settings import model


@click.command("topic")
@click.argument("name", nargs=-1, required=True)
@json_option
def command(name: tuple[str, ...], as_json: bool) -> None:
    """Print where a customer, project or system stands, from private channels too."""
    settings = model.load_settings()
    with open_recall_service(settings) as service:
        status = trio.run(get_topic_status, service, Operator(), sanitize_text(" ".join(name)))
        if not status:
            raise OperatorError("There is no such topic. `silobuzz topics` lists the active ones.")
        summary = trio.run(_request_summary, settings, service, status)
    names, numbers = status.display_names, itertools.count(1)
    lines = [format_summary(summary)] if summary else []
    for block in presentation.list_status_blocks(status, names.zone):
        if not isinstance(block, Section):
            lines.append(collapse_whitespace(block.plain_text))
        elif block.items:
            lines.append(collapse_whitespace(block.heading.plain_text))
            lines += (f"{next(numbers)}. {format_item(item, names)}" for item in block.items)
    document = {
        "summary": serialize_summary(summary),
        **serialization.serialize_status(status, lambda item: serialize_item(item, names)),
    }
    print_report(as_json, document, *lines)


async def _request_summary(
    settings: model.Settings, service: RecallService, status: TopicStatus
) -> CitedSummary | None:
    if not settings.llm_base_url:
        return None
    from silobuzz.app.model_services import open_summarizer  # Slow to import.

    async with open_summarizer(settings, settings.llm_base_url, service) as summarizer:
        task, now = status.summary_task, time.time()
        return await summarizer.summarize_items(Operator(), task, status.items, now=now)
