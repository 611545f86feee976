"""What agents exchange through a shared store, besides memories."""

from collections.abc import Mapping, Sequence

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket


@attrs.frozen
class Tombstone:
    subject: str
    """A memory's id, or a person's key."""
    through: int = 0
    """For a person: all that they said up to this time is forgotten."""


@attrs.frozen
class ChannelListing:
    """One agent's account of a channel."""

    channel: ChannelId
    name: str
    is_open: bool
    described_at: int
    bucket: Bucket | None
    """None if the agent is not in it."""


@attrs.frozen
class SyncBatch:
    """What the database holds for one agent, besides memories."""

    epoch: str
    """Changes when nothing that was sent before can be counted on."""
    channels: frozenset[ChannelId]
    """Those that any agent of the workspace has listed."""
    own_listings: Mapping[ChannelId, ChannelListing]
    names: Mapping[UserId, str]
    """Of the workspace's authors; empty where none has been posted."""
    tombstones: Sequence[Tombstone]
    cursor: int
    """Where the next tombstones start."""
