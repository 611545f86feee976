"""Entities, and what admins and packages state about topics."""

import enum
from collections.abc import Sequence

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId

NAME_CHARACTERS_MAX = 80


class EntityType(enum.StrEnum):
    """The types that are inferred. A package may use others."""

    ORGANIZATION = "organization"
    """A customer or a supplier."""
    PROJECT = "project"
    SYSTEM = "system"
    PERSON = "person"
    LOCATION = "location"
    IDENTIFIER = "identifier"
    TOPIC = "topic"


class RuleAction(enum.StrEnum):
    MERGE = "merge"
    """`name` becomes an alias of `target`."""
    RENAME = "rename"
    """The same, but `target` may be a name that no message uses."""
    SPLIT = "split"
    """`name` is a topic of its own, and neither an alias nor a part of `target`."""


@attrs.frozen(kw_only=True)
class TopicRule:
    """An admin's correction. It applies to the readers of `channel`, where it was typed."""

    id: MemoryId
    """Of the message that stated it."""
    action: RuleAction = attrs.field(converter=RuleAction)
    name: str = attrs.field(repr=False)
    target: str = attrs.field(repr=False)
    channel: ChannelId
    author: UserId
    """Empty for the operator."""
    created_at: int

    def to_memory(self) -> Memory:
        """Return what represents it among an answer's quotes, and in a check for its deletion."""
        return Memory(
            id=self.id,
            kind=Kind.TALK,
            text="",
            channel=self.channel,
            author=self.author,
            created_at=self.created_at,
        )


@attrs.frozen(kw_only=True)
class Entity:
    name: str = attrs.field(repr=False)
    type: str
    aliases: Sequence[str] = attrs.field(default=(), repr=False)
    memory_ids: Sequence[MemoryId] = ()
    """The memories that mention it or, for a topic, belong to it."""


@attrs.frozen
class Relationship:
    """A link between two entities, by their names."""

    source: str = attrs.field(repr=False)
    target: str = attrs.field(repr=False)
    type: str = attrs.field(repr=False)
    weight: float = 1.0
