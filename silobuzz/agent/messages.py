"""The messages that the actors exchange, and the closed message type of each actor.

A message names work that its sender has committed to the journal. The journal is the record: an
actor scans it when it starts, so a lost or repeated message costs only time.
"""

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.journal.queues.inbox import InboxQueue


@attrs.frozen
class EventsRecorded:
    """The recipient's channel has new inbox entries in `queue`."""

    queue: InboxQueue


@attrs.frozen
class EpisodesClosed:
    """`episode_ids` of `channel_id` are pending distillation."""

    channel_id: ChannelId
    episode_ids: tuple[int, ...]


@attrs.frozen
class OutboxEntriesQueued:
    """The outbox has pending entries for the workspace's store."""


@attrs.frozen
class MemoriesAdded:
    """There are new memories past the index's cursor."""


@attrs.frozen
class MemoriesLabelled:
    """Memories have their kinds, which may have closed or unblocked episodes."""


@attrs.frozen
class RequestsQueued:
    """Each of `asker_ids` may have a pending request."""

    asker_ids: frozenset[UserId]


@attrs.frozen
class RepliesQueued:
    """`channel_id` has pending replies."""

    channel_id: ChannelId


@attrs.frozen
class ReplyDelayed:
    """A reply in `channel_id` is still being composed. The journal has no record of this."""

    channel_id: ChannelId
    thread_id: MessageId | None


@attrs.frozen
class NodeStatusChanged:
    """The node's readiness changed. `is_healthy` ends a back-off early; it never blocks work."""

    is_healthy: bool


@attrs.frozen
class IntakeProgressed:
    """A channel's gap was closed and others may follow, so background work should be deferred."""


@attrs.frozen
class JournalChanged:
    """The sender cannot name the work (after a purge, a restart, another process's commit)."""


type SegmenterMessage = EventsRecorded
type DistillerMessage = (
    MemoriesLabelled | EpisodesClosed | NodeStatusChanged | IntakeProgressed | JournalChanged
)
type StoreWriterMessage = OutboxEntriesQueued | NodeStatusChanged | JournalChanged
type IndexerMessage = MemoriesAdded | IntakeProgressed | JournalChanged
type ResponderMessage = RequestsQueued | JournalChanged
type ConnectionMessage = RepliesQueued | ReplyDelayed | JournalChanged
