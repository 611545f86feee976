"""What happened in a workspace, as a transport has decoded and authenticated it."""

import enum
from collections.abc import Collection, Mapping

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.reactions import ReactionKind


@attrs.frozen
class AuthoredText:
    """The fields of the events that can become a memory."""

    id: MessageId
    channel: ChannelId
    author: UserId
    sender: UserId
    """Differs from `author` if the server posted on the author's behalf, as for a workflow."""
    created_at: int
    text: str = attrs.field(repr=False)
    """Decoded, with its secrets masked."""
    proof: bytes = attrs.field(repr=False)
    """Evidence of authorship for a memory with this `text`. Only the transport decodes it."""
    thread: MessageId | None = None
    parent: MessageId | None = None


@attrs.frozen
class MessagePosted(AuthoredText):
    tagged_users: Collection[UserId] = ()
    """The users whom the sender's client notified, whether or not `text` names them."""
    pinned_agents: Collection[UserId] = ()
    """The agents that the sender's client tags in every message."""
    in_forum: bool = False
    has_flat_threads: bool = False
    """Whether `parent` is always the thread's root, so that no reply can name an answer."""
    claims_agent_answer: bool = False
    """Whether it is marked as a memory agent's answer. Any sender can set the mark."""


@attrs.frozen
class DocumentSaved(AuthoredText):
    """A new version of a channel's shared document (its canvas)."""


@attrs.frozen
class MessageEdited:
    id: MessageId
    channel: ChannelId
    sender: UserId
    created_at: int
    target: MessageId | None
    """None if the event does not identify exactly one message. It then has no effect."""
    text: str = attrs.field(repr=False)
    encoded_text: str = attrs.field(repr=False)
    """The stored form of `text`, which `EventCodec.decode_text` decodes."""


@attrs.frozen
class ReactionAdded:
    """A `MessageDeleted` whose target is its `id` removes it."""

    id: MessageId
    channel: ChannelId
    sender: UserId
    created_at: int
    target: MessageId | None
    kind: ReactionKind | None
    """None if the reaction means nothing to the agent."""


class DeletionAuthority(enum.Enum):
    """The permission that a deletion claims. The journal checks it against the target."""

    AUTHOR = enum.auto()
    """Valid if the sender is the target's author or that author's owner."""
    MODERATOR = enum.auto()
    """Valid as `AUTHOR` is, and also if the sender administers the channel."""
    SERVER = enum.auto()
    """Always valid: the server reports a deletion that it has authorized."""


@attrs.frozen
class MessageDeleted:
    id: MessageId
    channel: ChannelId
    sender: UserId
    created_at: int
    target: MessageId | None
    """A message, an edit or a reaction. None if the event does not identify exactly one."""
    authority: DeletionAuthority


@attrs.frozen
class ChannelMetadata:
    name: str
    is_open: bool
    is_dm: bool = False
    is_huddle: bool = False
    is_external: bool = False
    """See `Channel.is_external`."""
    workspace_url: str = ""


@attrs.frozen
class ChannelRoster:
    roles: Mapping[UserId, str]


@attrs.frozen
class ChannelRestriction:
    """The channel has become private. This may arrive well before its new `ChannelMetadata`."""


@attrs.frozen
class ChannelUpdated:
    channel: ChannelId
    created_at: int
    change: ChannelMetadata | ChannelRoster | ChannelRestriction


@attrs.frozen
class ChannelDeleted:
    channel: ChannelId


@attrs.frozen
class PresenceChanged:
    """`user` has joined or left `channel`. Unlike a roster, it gives the exact time."""

    channel: ChannelId
    user: UserId
    created_at: int
    has_left: bool


@attrs.frozen
class UserUpdated:
    user: UserId
    created_at: int
    name: str | None
    """None if the event is not a full profile. The stored name and owner are then unchanged."""
    owner: UserId | None = None
    """The user who has attested that this agent is theirs."""
    is_agent: bool = False


type MessageEvent = MessagePosted | MessageEdited | MessageDeleted | DocumentSaved | ReactionAdded
"""Queued in the inbox, and applied in each channel's order."""

type DirectoryEvent = ChannelUpdated | ChannelDeleted | PresenceChanged | UserUpdated
"""Applied on receipt: a change to who may read what never waits behind a backlog."""
