"""`Answer`: a reply as structured data. It holds no markup; a transport renders it.

A plain `str` span is the agent's own text and is rendered unescaped. Text from any other source
must be wrapped in `Quotation`, `Code` or `Name`.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import tzinfo
from string.templatelib import Template
from typing import Self

import attrs

from silobuzz.common.time_zones import get_workspace_zone
from silobuzz.domain.channels import Channel
from silobuzz.domain.documents import DocumentHeader
from silobuzz.domain.ids import ChannelId, MessageId, UserId, shorten_user_id
from silobuzz.domain.memory import Memory, MemoryId, ResultItem
from silobuzz.domain.paging import ChatPage


@attrs.frozen
class Quotation:
    """Untrusted prose from a user, a model or a remote store."""

    text: str = attrs.field(repr=False)


@attrs.frozen
class Code:
    """Text to display verbatim, such as a command or an id. It may be untrusted."""

    text: str = attrs.field(repr=False)


@attrs.frozen
class Name:
    """An untrusted name of a user or a channel."""

    text: str = attrs.field(repr=False)


type Span = str | Quotation | Code | Name


@attrs.frozen
class Paragraph:
    spans: tuple[Span, ...] = attrs.field(repr=False)

    @classmethod
    def from_text(cls, *parts: str | Template | Paragraph) -> Self:
        """Concatenate `parts`. A template may interpolate spans: `t"Say {Code('!help')}."`."""
        spans: list[Span] = []
        for part in parts:
            if isinstance(part, Template):
                spans += (piece if isinstance(piece, str) else piece.value for piece in part)
            else:
                spans += part.spans if isinstance(part, Paragraph) else [part]
        return cls(tuple(spans))

    @property
    def plain_text(self) -> str:
        """The spans without markup or escaping."""
        return "".join(span if isinstance(span, str) else span.text for span in self.spans)


@attrs.frozen
class BulletList:
    items: Sequence[Paragraph]
    heading: Paragraph | None = None


@attrs.frozen
class Summary:
    """A language model's prose, to be marked as such. It is untrusted, like a `Quotation`."""

    text: str = attrs.field(repr=False)
    citations: tuple[Memory, ...] = ()
    """Linked after `text`. Empty if the next section lists its sources."""


@attrs.frozen
class Section:
    """Cited memories, numbered consecutively across sections. An empty section is not rendered.

    A transport may drop trailing `items` to fit its size limit.
    """

    heading: Paragraph
    items: Sequence[ResultItem]


type Block = Paragraph | BulletList | Summary | Section


@attrs.frozen
class DisplayNames:
    """The user names, channel names, item states and time zones for displaying memories."""

    names: Mapping[UserId, str]
    channels: Mapping[ChannelId, Channel]
    done: Collection[MemoryId] = ()
    """The ids of the closed action items."""
    zone: tzinfo = attrs.field(factory=get_workspace_zone, kw_only=True)
    """The viewer's, in which dates are displayed."""
    personal_zones: Mapping[UserId, tzinfo] = attrs.field(factory=dict, kw_only=True)
    repository_items: Mapping[MessageId, DocumentHeader] = attrs.field(factory=dict, kw_only=True)
    """The issues and pull requests that the memories are, or comment on."""

    def get_author_zone(self, memory: Memory) -> tzinfo:
        """Return the zone in which a phrase such as "tomorrow" in `memory` was meant."""
        return self.personal_zones.get(memory.author) or get_workspace_zone()

    def get_author_name(self, memory: Memory) -> str:
        return self.get_user_name(memory.author)

    def get_user_name(self, user: UserId) -> str:
        return self.names.get(user) or shorten_user_id(user)

    def get_channel_name(self, memory: Memory) -> str:
        return self.get_channel_label(memory.channel)

    def get_channel_label(self, channel_id: ChannelId) -> str:
        if not (channel := self.channels.get(channel_id)):
            return ""
        return "a DM" if channel.is_dm else channel.name or channel.id[:8]


@attrs.frozen
class Answer:
    blocks: Sequence[Block] = attrs.field(repr=False)
    display_names: DisplayNames = attrs.field(factory=lambda: DisplayNames({}, {}), repr=False)
    query: str = attrs.field(default="", repr=False)
    """Selects the excerpt that is displayed of a long memory."""
    has_more: bool = False
    """The sections were truncated at a result limit."""
    page: ChatPage | None = None
    """Set if `!more` can continue the sections."""
    quotes: tuple[Memory, ...] = ()
    """The memories that blocks other than sections repeat or summarize.

    Forgetting one of these, or a rendered item of a section, retracts the answer.
    """
    quoted_requests: tuple[tuple[MessageId, UserId], ...] = ()
    """The id and the asker of each other request whose words it repeats, such as a watch's topic.

    Editing or deleting one of these, or forgetting its asker, retracts the answer.
    """
    topic: str = attrs.field(default="", repr=False)
    """The subject of the question, stored for resolving follow-up questions."""
    forgot: tuple[MemoryId, ...] = ()
    """The ids that the answer confirms as forgotten."""
    is_unanswered: bool = False
    """The answer says that the agent cannot answer the question. That is kept as feedback."""
    declines: bool = False
    """The answer reports that a command was not executed."""
    confirms_erasure: bool = False
    """The answer is sent only after the erased text has been scrubbed from the files."""

    @classmethod
    def from_text(cls, *parts: str | Template | Paragraph) -> Self:
        """Return an answer of one paragraph, built by `Paragraph.from_text`."""
        return cls([Paragraph.from_text(*parts)])

    def with_zone(self, zone: tzinfo) -> Self:
        """Return a copy that displays the dates of its sections in `zone`."""
        return attrs.evolve(self, display_names=attrs.evolve(self.display_names, zone=zone))


@attrs.frozen
class RenderedAnswer:
    answer: Answer
    text: str = attrs.field(repr=False)
    items: Sequence[ResultItem]
    """The section items that fitted into `text`, in order."""
    has_more: bool = False
    """The list has items beyond `items`."""

    @property
    def quotes(self) -> tuple[Memory, ...]:
        """Every memory that `text` repeats, summarizes or cites."""
        explicit = self.answer.quotes
        return (*explicit, *(m for m in list_cited_memories(self.items) if m not in explicit))


@attrs.frozen(kw_only=True)
class ReplyTarget:
    """The request that a reply answers."""

    request_id: MessageId
    channel: ChannelId
    thread: MessageId | None
    asker: UserId
    by_bot: bool
    in_forum: bool
    in_dm: bool
    is_scheduled: bool = False
    """No message has `request_id`, so the reply is a new top-level post."""


@attrs.frozen
class Reply:
    """An answer that is ready to send. Sending it twice does not create a second message."""

    id: MessageId
    payload: bytes = attrs.field(repr=False)
    """Opaque: only the transport that built it decodes it."""


def list_cited_memories(items: Sequence[ResultItem]) -> tuple[Memory, ...]:
    """Return the memory of each of `items`, followed by the messages that are cited with it."""
    cited = (
        memory
        for item in items
        for memory in (item.memory, *item.support, item.handed_over_by, item.closed_by)
    )
    return tuple(filter(None, cited))
