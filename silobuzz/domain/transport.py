"""`Transport`: what the agent requires of a chat system, with one protocol for each caller."""

from collections.abc import Callable
from typing import Protocol

from actors import ChildSpec, Mailbox
from silobuzz.domain.answers import (
    Answer,
    DisplayNames,
    Paragraph,
    RenderedAnswer,
    Reply,
    ReplyTarget,
)
from silobuzz.domain.documents import DocumentHeader
from silobuzz.domain.events import MessageEvent
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory


class EventCodec(Protocol):
    """Decodes the blobs that a transport stores in the journal. Needs no credentials."""

    def decode_event(self, payload: bytes, channel: ChannelId, author: UserId) -> MessageEvent:
        """Return the event that the transport queued in the inbox as `payload`."""

    def decode_text(self, encoded_text: str) -> str:
        """Return the text of a stored `MessageEdited.encoded_text`."""

    def rebase_proof(self, proof: bytes, message: Memory, excerpt: Memory) -> bytes:
        """Convert the `proof` of `message` into one for `excerpt`, which has part of its text."""

    def redact_proof(self, proof: bytes, message: Memory) -> bytes:
        """Return the `proof` of an edited `message` without its original text and attachments."""

    def upgrade_message(self, proof: bytes, message: Memory) -> tuple[str, bytes]:
        """Return the text and the proof that this release would have stored for `message`."""

    def get_tagged_users(self, proof: bytes, message: Memory) -> list[UserId]:
        """Return the `MessagePosted.tagged_users` of `message`."""

    def get_document_header(self, proof: bytes, document: Memory) -> DocumentHeader | None:
        """Return the header of the note or repository item that `document` stores."""

    def get_proof_owner(self, proof: bytes, message: Memory) -> UserId | None:
        """Return the owner of the sender of `message`, if `proof` attests one."""


class MentionMatcher(Protocol):
    """Finds the agent's name in decoded text."""

    def has_mention(self, text: str) -> bool: ...

    def remove_mentions(self, text: str) -> str: ...

    def strip_vocative(self, text: str, is_request: Callable[[str], bool]) -> str | None:
        """Return `text` without a bare name that addresses the agent, or None if it has none."""


class Renderer(Protocol):
    """Converts structured answers to a chat system's markup. Needs no credentials."""

    def render_answer(self, answer: Answer) -> RenderedAnswer:
        """Return the text of `answer` within the size limit, and the items that fitted."""

    def render_paragraph(self, paragraph: Paragraph) -> str:
        """Return the text of `paragraph`, with its untrusted spans escaped."""

    def build_message_link(
        self, channel: ChannelId, message: MessageId, thread: MessageId | None
    ) -> str:
        """Return the URL that opens `message`, which need not be a memory, in a client."""

    def build_permalink(self, memory: Memory, display_names: DisplayNames) -> str | None:
        """Return the URL that opens the source of `memory` in a client, if there is one."""

    def replace_message_links(self, text: str) -> str:
        """Return `text` with the message's id for each link to a message."""


class ReplyBuilder(Protocol):
    def build_reply(self, target: ReplyTarget, rendered: RenderedAnswer) -> Reply:
        """Return the message that carries `rendered` to `target`, to be stored until it is sent."""


class Transport[Dependencies, Message](Protocol):
    """One identity on one chat system.

    `Dependencies` and `Message` belong to the connection actor, and are defined above this layer.
    """

    @property
    def agent_id(self) -> UserId: ...

    @property
    def handle(self) -> str:
        """The name with which users mention the agent."""

    @property
    def codec(self) -> EventCodec: ...

    @property
    def mentions(self) -> MentionMatcher: ...

    @property
    def renderer(self) -> Renderer: ...

    @property
    def reply_builder(self) -> ReplyBuilder: ...

    def build_connection_spec(
        self, dependencies: Dependencies, mailbox: Mailbox[Message]
    ) -> ChildSpec[Message]:
        """Return the actor that authenticates, records events, pages history and sends replies."""
