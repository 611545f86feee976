"""Documents that are published to a workspace and not to a channel: notes, and repository items."""

import enum

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, Origin


class DocumentType(enum.StrEnum):
    """A value is the end of the `credit` of that type's memories, as in "closed issue"."""

    NOTE = "workspace note"
    ISSUE = "issue"
    PULL_REQUEST = "pull request"
    COMMENT = "repository comment"


class ItemState(enum.StrEnum):
    """The state of an issue or a pull request."""

    OPEN = "open"
    RESOLVED = "resolved"
    CLOSED = "closed"
    DRAFT = "draft"


@attrs.frozen
class DocumentHeader:
    id: MessageId
    type: DocumentType
    author: UserId
    created_at: int
    address: str
    """For a note, a hash that its versions share. For a repository item, its repository."""
    root: MessageId | None = None
    """The issue or pull request of a comment."""
    state: ItemState | None = None
    """The state that a comment gives to `root`."""


@attrs.frozen
class DocumentPublished:
    header: DocumentHeader
    text: str = attrs.field(repr=False)
    """With its secrets masked."""
    proof: bytes = attrs.field(repr=False)


@attrs.frozen
class RepositoryAnnounced:
    id: MessageId
    address: str
    owner: UserId
    created_at: int
    channel: ChannelId | None


@attrs.frozen
class DocumentDeleted:
    id: MessageId
    sender: UserId
    created_at: int
    target: str
    """The id or the address of a document or a repository."""


type DocumentEvent = DocumentPublished | RepositoryAnnounced | DocumentDeleted


def format_credit(document_type: DocumentType, state: ItemState | None = None) -> str:
    is_merged = document_type is DocumentType.PULL_REQUEST and state is ItemState.RESOLVED
    return " ".join(filter(None, ["merged" if is_merged else state, document_type]))


def get_document_type(memory: Memory) -> DocumentType | None:
    if not memory.credit or memory.origin is not Origin.MESSAGE:
        return None
    return next((type_ for type_ in DocumentType if memory.credit.endswith(type_)), None)
