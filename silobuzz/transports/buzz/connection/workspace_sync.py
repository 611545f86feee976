"""Copies a closed workspace's member list into the journal.

Removal from the workspace changes this list and no channel roster.
"""

import attrs

from silobuzz.domain.ids import UserId, is_hex_id
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import workspace_members
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.retries import read_confirming_empty
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import Session


@attrs.frozen
class WorkspaceSync:
    _journal: Journal
    _session: Session
    _relay_keys: RelayKeys
    _is_closed: bool | None
    """None if NIP-11 does not say; the workspace is then closed if a list is stored."""

    async def refresh_members(self) -> None:
        """Update the stored list, unless the relay returns none. Raises `Outage` if reads fail."""
        stored_members = await self._journal.read(workspace_members.get_members)
        if self._is_closed is False:
            members = None
        elif self._is_closed or stored_members is not None:
            members = await self._fetch_members() or stored_members
        else:
            return
        if members != stored_members:
            await self._journal.write(workspace_members.set_members, members)

    async def _fetch_members(self) -> frozenset[UserId] | None:
        events = await read_confirming_empty(self._session, {"kinds": [kinds.WORKSPACE_MEMBERS]})
        for event in sorted(events, key=lambda event: event.created_at, reverse=True):
            if event.is_authentic() and self._relay_keys.has_signed(event):
                return frozenset(map(UserId, filter(is_hex_id, event.get_tag_values("member"))))
        return None
