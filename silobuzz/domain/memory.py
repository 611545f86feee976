"""`Memory`, and the types that contain it."""

import enum
import hashlib
from datetime import date
from typing import NewType

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.reactions import Reaction, ReactionKind

MemoryId = NewType("MemoryId", str)
"""16 hex characters, of which people see the first 8."""

Bucket = NewType("Bucket", str)
"""A silo's id. Channels that share a bucket share their open memory."""

QUOTED = "quoted"
"""The credit of text that a request to the agent quoted or forwarded."""


class Kind(enum.StrEnum):
    TALK = "talk"
    DECISION = "decision"
    ACTION_ITEM = "action_item"
    PREFERENCE = "preference"
    FACT = "fact"
    EXPLICIT = "explicit"
    """Someone asked for this to be remembered."""
    HANDOFF = "handoff"
    """One agent's account of unfinished work, for the next."""


class Origin(enum.StrEnum):
    MESSAGE = "message"
    """The text of a signed message: a chat message, a canvas or a `!remember`."""
    STATEMENT = "statement"
    """Distilled from the messages in its `support`."""
    IMPORTED = "imported"
    """From a file, with no valid signature."""
    SUBMITTED = "submitted"
    """Sent by another agent or system."""
    REMOTE = "remote"
    """Returned by a remote store, and not in the journal."""


@attrs.frozen(kw_only=True)
class Memory:
    id: MemoryId
    kind: Kind
    text: str = attrs.field(repr=False)
    channel: ChannelId
    author: UserId
    """Empty if unknown."""
    created_at: int
    """In Unix seconds; 0 if unknown."""
    origin: Origin = Origin.MESSAGE
    event: MessageId | None = None
    """The signed message to cite."""
    thread: MessageId | None = None
    """The root of that message's thread, if it is a reply."""
    parent: MessageId | None = None
    """The message that it replies to."""
    support: tuple[MemoryId, ...] = ()
    """The memories of the same channel that it depends on: for a statement, its source turns; for
    a proposal that became a decision, the agreement."""
    by_bot: bool = False
    credit: str = ""
    """Attribution that no key can give: a proposer and approver, or the package it came from."""

    @property
    def sources(self) -> tuple[MemoryId, ...]:
        """Its own id, its message's and its `support`. Forgetting any of these affects it."""
        if self.origin is Origin.MESSAGE or not self.event:
            return (self.id, *self.support)
        return (self.id, get_memory_id(self.event), *self.support)


@attrs.frozen
class Episode:
    """Consecutive messages of one channel that are distilled together."""

    context: tuple[Memory, ...]
    """The turns just before, which an earlier episode has covered."""
    turns: tuple[Memory, ...]


@attrs.frozen(kw_only=True)
class Commitment:
    """The state of an action item or a blocker, as one audience sees it."""

    owners: tuple[UserId, ...] = ()
    """Empty if unknown, and for a blocker."""
    handed_over_by: Memory | None = None
    """The later message that made them the owners."""
    due: date | None = None
    is_overdue: bool = False
    closed_by: Memory | None = None
    """The message that reports it done or cleared."""
    is_blocker: bool = False


@attrs.frozen(kw_only=True)
class RankingEvidence:
    """Why a search selected a memory. The probabilities are those of `RankedCandidate`."""

    answers: float
    on_topic: float
    outdated: float
    matched_words: tuple[str, ...] = attrs.field(repr=False)
    """The words of the question that it has, in any spelling."""
    context_words: tuple[str, ...] = attrs.field(repr=False)
    """Those that only the preceding turns have."""


@attrs.frozen
class ResultItem:
    """One line of an answer."""

    memory: Memory
    support: tuple[Memory, ...] = ()
    """The memories in `memory.support`, other than its own message, to cite beside it."""
    replaced_by: Memory | None = None
    commitment: Commitment | None = None
    reactions: tuple[Reaction, ...] = ()
    """Those that agree with a decision, or keep the memory as a note."""
    ranking: RankingEvidence | None = attrs.field(default=None, eq=False)
    """None unless the built-in ranker selected it."""

    @property
    def closed_by(self) -> Memory | None:
        return self.commitment.closed_by if self.commitment else None

    @property
    def handed_over_by(self) -> Memory | None:
        return self.commitment.handed_over_by if self.commitment else None

    def list_reactors(self, kind: ReactionKind) -> list[UserId]:
        return list(dict.fromkeys(r.author for r in self.reactions if r.kind is kind))


def get_memory_id(event: MessageId) -> MemoryId:
    """Return the id of the memory that stores the message `event`."""
    return MemoryId(event[:16])


def derive_id(*parts: str) -> MemoryId:
    """Return an id that depends only on `parts`, so that repeated work is idempotent."""
    return MemoryId(hashlib.sha256(":".join(parts).encode()).hexdigest()[:16])
