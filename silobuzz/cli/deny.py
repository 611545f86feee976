"""`silobuzz deny`."""

import time

import attrs
import click
import trio

from silobuzz.cli.operating import open_existing_journal, sync_deletion_log
from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.services.access import deny_list
from silobuzz.services.access.deny_list import DeniedKey
from silobuzz.services.lifecycle.review import OPERATOR
from silobuzz.settings import model
from silobuzz.transports.users import format_user_id, parse_user_id


@click.command("deny")
@click.argument("key_text", metavar="[KEY]", required=False)
@click.option("--remove", is_flag=True, help="Remove KEY from the deny list.")
@json_option
def command(key_text: str | None, remove: bool, as_json: bool) -> None:
    """Refuse a key over MCP, HTTP and the console, at once. With no KEY, list the denied keys.

    KEY is an npub, a hex key or a Slack member ID.
    """
    if remove and key_text is None:
        raise click.UsageError("Give the KEY to remove.")
    settings, now = model.load_settings(), time.time()
    configured = settings.silobuzz_denied_keys
    with open_existing_journal(settings) as journal:
        if key_text is None:
            entries = journal.read_blocking(deny_list.list_denied_keys, configured)
            text = "\n".join(map(_format_entry, entries)) or "No key is denied."
            print_report(as_json, [attrs.asdict(entry) for entry in entries], text)
            return
        try:
            key = parse_user_id(key_text)
        except ValueError as error:
            raise OperatorError(f"KEY is not understood: {error}") from None
        if remove:
            journal.write_blocking(deny_list.allow_key, OPERATOR, key, configured, now)
        else:
            journal.write_blocking(deny_list.deny_key, OPERATOR, key, now)
        trio.run(sync_deletion_log, journal)
    text = f"{'No longer denied:' if remove else 'Denied'} {format_user_id(key)}."
    print_report(as_json, {"key": key, "denied": not remove}, text)


def _format_entry(entry: DeniedKey) -> str:
    source = "in SILOBUZZ_DENIED_KEYS"
    if entry.created_at is not None:
        source = time.strftime("since %F", time.gmtime(entry.created_at))
    return collapse_whitespace(
        ", ".join(filter(None, [format_user_id(entry.key), entry.name, source]))
    )
