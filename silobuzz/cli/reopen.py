"""`silobuzz reopen`."""

import click

from silobuzz.cli.work_items import update_item
from silobuzz.services.commands.commitments import reopen_item


@click.command("reopen")
@click.argument("item_id", metavar="ID")
def command(item_id: str) -> None:
    """Reopen an action item or a blocker."""
    update_item(reopen_item, item_id)
