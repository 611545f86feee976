"""`silobuzz topics`, and its subcommands that edit topics."""

import secrets
import time

import click
import trio

from silobuzz.cli.filter_options import add_period_options
from silobuzz.cli.operating import (
    open_existing_journal,
    open_recall_service,
    resolve_bucket,
    sync_deletion_log,
)
from silobuzz.cli.output import json_option, print_report
from silobuzz.cli.result_items import format_item, serialize_item
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.audience import Operator, get_bucket_channel
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.topics import RuleAction
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.topics import editing, listing, presentation, serialization
from silobuzz.settings import model

_EDIT_HELP = {
    RuleAction.MERGE: "Make NAME another name for TARGET.",
    RuleAction.SPLIT: "Keep NAME apart from TARGET.",
    RuleAction.RENAME: "Show NAME as TARGET.",
}


@click.group("topics", invoke_without_command=True)
@add_period_options
@click.option("-n", "--limit", type=click.IntRange(1, 200), default=20, show_default=True)
@json_option
@click.pass_context
def command(context: click.Context, /, limit: int, as_json: bool, **period: str | None) -> None:
    """List the active topics: by default of the last 30 days, in private channels too."""
    if context.invoked_subcommand:
        return
    with open_recall_service(model.load_settings()) as service:
        memory_filter = trio.run(load_filter, service, Operator(), FilterArguments(**period))
        active = listing.get_active_period(memory_filter, time.time())
        listed = trio.run(listing.list_active_topics, service, Operator(), active, limit)
    names = listed.display_names
    lines = [
        f"{collapse_whitespace(presentation.describe_activity(topic).plain_text)}\n"
        f"   {format_item(topic.latest, names)}"
        for topic in listed.topics
    ]
    document = serialization.serialize_topics(listed, lambda item: serialize_item(item, names))
    print_report(as_json, document, *lines or ["No topic was active in that time."])


def _add_edit_command(action: RuleAction) -> None:
    @command.command(action.value, help=_EDIT_HELP[action])
    @click.argument("name")
    @click.argument("target")
    @click.option("--bucket", help="Whose readers it applies to.  [default: SILO_ID]")
    @json_option
    def edit_topics(name: str, target: str, bucket: str | None, as_json: bool) -> None:
        settings = model.load_settings()
        channel = get_bucket_channel(resolve_bucket(bucket, settings))
        with open_existing_journal(settings) as journal:
            try:
                rule = journal.write_blocking(
                    lambda db: editing.record_rule(
                        db,
                        action,
                        (name, target),
                        rule_id=MemoryId(secrets.token_hex(8)),
                        channel=channel,
                        author=UserId(""),
                        created_at=int(time.time()),
                    )
                )
            except editing.InvalidRule as error:
                raise OperatorError(str(error)) from None
            trio.run(sync_deletion_log, journal)
        document = {"action": action, "name": rule.name, "target": rule.target}
        print_report(as_json, document, presentation.describe_rule(rule).plain_text)


for _action in RuleAction:
    _add_edit_command(_action)
