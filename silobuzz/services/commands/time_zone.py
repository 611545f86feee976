"""The `!timezone` command."""

from datetime import datetime

from silobuzz.common.time_zones import find_zone
from silobuzz.domain.answers import Answer, Code
from silobuzz.journal import erasure
from silobuzz.journal.tables import time_zones
from silobuzz.services.commands.context import ChatContext
from silobuzz.services.commands.errors import CommandDeclined

_RESET_WORDS = ("reset", "default", "off")


def set_time_zone(context: ChatContext, argument: str) -> Answer:
    """Set or reset the caller's zone, and report it. An empty `argument` only reports it."""
    db, request = context.db, context.request
    if name := argument.strip("`'\".! ")[:100]:
        chosen_zone = find_zone(name)
        if not chosen_zone and name.lower() not in _RESET_WORDS:
            raise CommandDeclined(
                t"I don't know that time zone. Give a name such as {Code('Europe/Berlin')} or"
                t" {Code('New York')}, or a fixed offset such as {Code('UTC+5:30')}."
            )
        # After a rebuild, commands of different channels are replayed in any order.
        if request.created_at >= erasure.get_forgotten_through(db, request.asker):
            time_zones.set_time_zone(db, request.asker, chosen_zone, request.created_at)
    zone = time_zones.get_time_zone(db, request.asker)
    local_time = f"{datetime.fromtimestamp(context.now, zone):%H:%M on %Y-%m-%d}"
    if request.asker in time_zones.get_personal_zones(db):
        return Answer.from_text(
            t"Your time zone is {Code(str(zone))}, where it is {local_time}."
            t" {Code('!timezone reset')} returns to the workspace's."
        )
    return Answer.from_text(
        t"You use the workspace's time zone, {Code(str(zone))}, where it is {local_time}."
        t" Set your own as in {Code('!timezone Europe/Berlin')}."
    )
