"""What a mode sends to a store outside the journal."""

import enum

import attrs

from silobuzz.domain.audience import Audience
from silobuzz.domain.ids import ChannelId


class ReplicationScope(enum.Enum):
    STATEMENTS = enum.auto()
    """What distillation makes, and notes."""
    TRANSCRIPTS = enum.auto()
    """Whole episodes, for the store to distil; and notes."""
    EVERYTHING = enum.auto()
    """Every message too, so that other agents can search them."""


@attrs.frozen(kw_only=True)
class StorePolicy:
    """How one kind of store differs from the others. Each store declares one in its `policy.py`."""

    name: str
    """Shown in logs and replies. The journal's outbox stores it, so it must never change."""
    scope: ReplicationScope = ReplicationScope.STATEMENTS
    """What the store is sent, unless the mode has it distill transcripts."""
    batch_max: int = 1
    """How many memories `write_memories` takes in one atomic call."""
    candidate_limit: int = 20
    """How many results one search requests."""
    is_shared: bool = False
    """It is a `SharedStore`: writes are idempotent, and other workspaces read them."""
    is_listable: bool = False
    """It is a `ListableStore`."""
    composes_prose: bool = False
    """It is a `Silo`, whose prose cannot be filtered by audience."""
    locates_by_provenance: bool = False
    """`locate_memory` matches on event and kind, so it finds all statements of a message."""
    may_hold_untracked_memories: bool = False
    """It may hold memories that the outbox lacks: onesilo-buzz's, or those of a lost journal."""
    resolves_remote_ids: bool = False
    """`!forget` accepts the store's own ids, which are looked up in its listing."""


@attrs.frozen
class ReplicationRoute:
    """The store of the current mode, and what it is sent."""

    policy: StorePolicy
    sends_transcripts: bool = False
    """The store distills, so it is sent each episode instead of the episode's statements."""

    @property
    def store(self) -> str:
        return self.policy.name

    @property
    def scope(self) -> ReplicationScope:
        return ReplicationScope.TRANSCRIPTS if self.sends_transcripts else self.policy.scope

    @property
    def sends_messages(self) -> bool:
        """Whether every message is sent, and not only what is distilled from it."""
        return self.scope is ReplicationScope.EVERYTHING

    def allows_channel(self, channel: ChannelId, audience: Audience) -> bool:
        """Return whether `channel` may be sent. Checked when a write is queued, and when sent."""
        if self.policy.is_shared:  # Other workspaces read it, so no bucket is narrow enough.
            return audience.is_open(channel)
        return audience.can_replicate(channel)


@attrs.frozen
class Disclosure:
    """What `!status` must disclose in addition to the route."""

    distills_at_store: bool = False
    model_is_remote: bool = False
