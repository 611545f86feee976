"""`Viewer`: who is signed in, and whose audience they have."""

import sqlite3
from datetime import tzinfo

import attrs

from silobuzz.domain.audience import InChannel, Operator, Readers
from silobuzz.domain.channels import Channel
from silobuzz.domain.ids import UserId, shorten_user_id
from silobuzz.journal.tables import channels, people, time_zones, workspace_members
from silobuzz.journal.tables.audit import Interface
from silobuzz.journal.tables.console_credentials import Credential
from silobuzz.services.access import deny_list
from silobuzz.services.lifecycle.review import OPERATOR, Principal


@attrs.frozen
class Viewer:
    session: Credential
    principal: Principal
    channel: Channel | None
    """A member's one-to-one DM, or the channel that the operator views as."""
    zone: tzinfo

    @property
    def is_operator(self) -> bool:
        return self.session.member is None

    @property
    def key(self) -> UserId:
        """Empty for the operator."""
        return self.principal.key

    @property
    def readers(self) -> Readers:
        return InChannel(self.channel.id) if self.channel else Operator()


def load_viewer(
    db: sqlite3.Connection, credential: Credential, denied_keys: frozenset[UserId]
) -> Viewer | None:
    """Return None if the member of `credential` could not write to the agent in their DM now."""
    member, zone = credential.member, time_zones.get_time_zone(db, credential.member)
    if member is None:
        viewed = credential.channel
        channel = channels.get_channels(db).get(viewed, Channel(viewed)) if viewed else None
        return Viewer(credential, attrs.evolve(OPERATOR, via=Interface.CONSOLE), channel, zone)
    dm = channels.get_joined_channels(db).get(credential.channel) if credential.channel else None
    if not (dm and dm.is_one_to_one and member in dm.roles):
        return None
    members = workspace_members.get_members(db)
    if members is not None and member not in members:
        return None
    if deny_list.is_any_denied(db, [member], denied_keys):
        return None
    name = people.get_people(db).names.get(member) or shorten_user_id(member)
    return Viewer(credential, Principal(member, name, Interface.CONSOLE), dm, zone)
