"""The protocols that a remote store implements.

A store does no access control: the journal knows each memory's channel, and `Audience` filters
everything that a store returns.

Any method may raise `Outage`, which is retried without limit; a write that raised it may still have
been applied. `StoreRefused` means that the same call will never succeed.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeGuard

import attrs

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket, Episode, Memory
from silobuzz.domain.replication import StorePolicy
from silobuzz.domain.sync import ChannelListing, SyncBatch, Tombstone

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import Encoding


class Outcome(enum.StrEnum):
    STORED = "stored"
    QUEUED = "queued"
    """Accepted, though perhaps not recallable yet."""
    HELD = "held"
    """Not applied until the silo's owner confirms it. The agent never does."""


@attrs.frozen
class Receipt:
    outcome: Outcome
    remote_id: str | None = None


@attrs.frozen
class SourceLocation:
    """Display names for a memory from another journal. An unknown name is empty."""

    workspace: str
    channel_name: str
    author_name: str


@attrs.frozen
class StoredMemory:
    """A memory as a store holds it.

    A remote store knows provenance only from what was written with the text. Where there is none,
    the memory's channel and author are empty and it has no event.
    """

    memory: Memory
    remote_id: str
    location: SourceLocation | None = None
    """Set only by a `SharedStore`, like the following, which are those of an `OfferedMemory`."""
    context: tuple[StoredMemory, ...] = attrs.field(default=(), eq=False)
    encoding: Encoding | None = attrs.field(default=None, eq=False)
    seq: int = attrs.field(default=0, eq=False)
    source_channel: ChannelId | None = attrs.field(default=None, eq=False)


class MemoryStore(Protocol):
    @property
    def policy(self) -> StorePolicy: ...

    async def check_buckets(self, buckets: Sequence[Bucket]) -> list[str]:
        """Contact the store, and return a warning for each of `buckets` that is not writable."""

    async def write_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[Receipt]:
        """Write `memories` in order. A repeated write may add a duplicate: see `locate_memory`."""

    async def locate_memory(self, bucket: Bucket, memory: Memory) -> list[str]:
        """Return the remote id of each row that currently matches `memory`.

        A purged `memory` has no `text`, so this must work from its id and provenance alone.
        `Kind.TALK`, which is never sent to a silo or a node, matches there every row that cites its
        event.
        """

    async def search_memories(self, bucket: Bucket, query: str, limit: int) -> list[StoredMemory]:
        """Return up to `limit` distinct candidates for `query`. The caller ranks them."""

    async def list_recent(self, bucket: Bucket, limit: int) -> list[StoredMemory]:
        """Return the latest `limit` writes, newest first."""

    async def delete_memories(self, bucket: Bucket, remote_ids: Sequence[str]) -> None:
        """Delete the rows with `remote_ids`. An id that no longer exists is not an error."""


class SharedStore(MemoryStore, Protocol):
    """A store that several journals write to.

    It holds each id once, and a write is visible as soon as it returns. A journal reads what the
    others wrote, in channels that are listed as open.
    """

    @property
    def workspace(self) -> str:
        """The name of this journal's workspace in `SourceLocation`."""

    async def search_memories(
        self, bucket: Bucket, query: str, limit: int, memory_filter: MemoryFilter = NO_FILTER
    ) -> list[StoredMemory]:
        """Search among the rows that match `memory_filter`. Turns around those may not match."""

    async def read_sync_batch(self, agent: UserId, after: int) -> SyncBatch:
        """Return `agent`'s `SyncBatch`, with one page of tombstones from the cursor `after`."""

    async def publish_listings(
        self, agent: UserId, listings: Sequence[ChannelListing], names: Mapping[UserId, str]
    ) -> None: ...

    async def add_tombstones(self, tombstones: Sequence[Tombstone]) -> None:
        """Delete the subjects of `tombstones`, and reject any later write of them."""

    async def embed_pending_rows(self) -> bool:
        """Embed one batch of rows. Return False if none lacks a vector, or no model is loaded."""


class ListableStore(MemoryStore, Protocol):
    """A store in which finding many memories costs no more than finding one."""

    async def locate_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[str]:
        """Return the remote ids that `locate_memory` would, for all of `memories`."""

    async def locate_in_listing(self, bucket: Bucket, memories: Sequence[Memory]) -> list[str]:
        """Locate `memories` without sending anything about them.

        Return an empty list if the listing is unavailable.
        """


class Silo(MemoryStore, Protocol):
    """A store that reads transcripts and composes prose by itself."""

    async def write_transcript(self, bucket: Bucket, episode: Episode) -> Receipt: ...

    async def locate_transcript(self, bucket: Bucket, episode: Episode) -> list[str]:
        """Return the remote id of each row that currently matches `episode`'s transcript."""

    async def list_ids(self, bucket: Bucket) -> list[str]:
        """Return the remote ids of the memories in `bucket`. The list may be incomplete."""

    async def ask_question(self, bucket: Bucket, question: str) -> str:
        """Return prose composed from all of `bucket`, which cannot be filtered by audience."""

    async def get_overview(self, bucket: Bucket) -> str:
        """Return a description of all of `bucket`, or "" if the server offers none."""


# Each of these narrows a store to the protocol that its policy promises.


def is_shared(store: MemoryStore) -> TypeGuard[SharedStore]:
    return store.policy.is_shared


def is_listable(store: MemoryStore) -> TypeGuard[ListableStore]:
    return store.policy.is_listable


def is_silo(store: MemoryStore) -> TypeGuard[Silo]:
    return store.policy.composes_prose
