"""The reactions that mean something to the agent."""

import enum

import attrs

from silobuzz.domain.ids import UserId


class ReactionKind(enum.StrEnum):
    APPROVE = "approve"
    """Agreement with a proposal, or positive feedback on an answer."""
    DISAPPROVE = "disapprove"
    """Negative feedback on an answer."""
    KEEP = "keep"
    """Keeps a message as a note."""


@attrs.frozen
class Reaction:
    id: str
    """The first 16 characters of its event's id, like a memory's."""
    author: UserId
    kind: ReactionKind
    created_at: int
