"""`silobuzz done`."""

import click

from silobuzz.cli.work_items import update_item
from silobuzz.services.commands.commitments import close_item


@click.command("done")
@click.argument("item_id", metavar="ID")
def command(item_id: str) -> None:
    """Close an action item or a blocker."""
    update_item(close_item, item_id)
