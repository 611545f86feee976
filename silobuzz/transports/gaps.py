"""Which channels a connection follows, and which of them may lack events."""

import sqlite3
from collections.abc import Collection

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.journal.queues import inbox
from silobuzz.journal.queues.inbox import InboxQueue


@attrs.define
class ChannelGaps:
    followed: frozenset[ChannelId] = frozenset()
    lagging: set[ChannelId] = attrs.Factory(set)
    """Channels whose gap is open. Their live events are held behind it, and their replies wait."""

    def set_followed(self, joined: Collection[ChannelId]) -> tuple[list[ChannelId], set[ChannelId]]:
        """Return the added channels, each of which starts with a gap, and the removed ones."""
        added = [channel for channel in joined if channel not in self.followed]
        removed = set(self.followed.difference(joined))
        self.lagging.update(added)
        self.followed = frozenset(joined)
        self.lagging.difference_update(removed)
        return added, removed

    def select_live_queue(self, channel: ChannelId) -> InboxQueue:
        """A channel that has just been rejoined is not followed yet, and has a gap too."""
        is_current = channel in self.followed and channel not in self.lagging
        return InboxQueue.LIVE if is_current else InboxQueue.HELD

    def close_gap(self, db: sqlite3.Connection, channel: ChannelId) -> None:
        inbox.release_gap(db, channel)
        self.lagging.discard(channel)  # Inside the transaction, so no live event slips between.
