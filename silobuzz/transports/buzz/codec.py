"""Converts Nostr events to `MessageEvent`s, and to and from the blobs that the journal stores."""

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.documents import DocumentHeader
from silobuzz.domain.events import (
    DeletionAuthority,
    DocumentSaved,
    MessageDeleted,
    MessageEdited,
    MessageEvent,
    MessagePosted,
    ReactionAdded,
)
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import Memory
from silobuzz.nlp.text.reactions import parse_reaction
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import get_attested_owner
from silobuzz.transports.buzz.content import get_target
from silobuzz.transports.buzz.documents import decode_header
from silobuzz.transports.buzz.event_text import extract_encoded_text, extract_text, mask_event
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.markup import decode_escapes
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from silobuzz.transports.buzz.threads import parse_thread

_STRUCTURAL_TAGS = ("h", "e", "p", "auth")
_AUTHORITY_BY_KIND = {
    kinds.DELETION: DeletionAuthority.AUTHOR,
    kinds.MODERATED_DELETION: DeletionAuthority.MODERATOR,
    kinds.SYSTEM: DeletionAuthority.SERVER,  # `Recorder` queues only those that the relay signed.
}


@attrs.frozen
class BuzzCodec:
    """Implements `EventCodec`."""

    def decode_event(self, payload: bytes, channel: ChannelId, author: UserId) -> MessageEvent:
        event = Event(*from_json(payload))
        sender, created_at = event.pubkey, event.created_at
        if authority := _AUTHORITY_BY_KIND.get(event.kind):
            target = get_target(event)
            return MessageDeleted(event.id, channel, sender, created_at, target, authority)
        if event.kind == kinds.REACTION:
            return decode_reaction(event, channel)
        text = extract_text(event)
        if event.kind == kinds.EDIT:
            target, encoded = get_target(event), extract_encoded_text(event)
            return MessageEdited(event.id, channel, sender, created_at, target, text, encoded)
        proof, (thread, parent) = build_proof(event, author, text), parse_thread(event)
        fields = event.id, channel, author, sender, created_at, text, proof, thread, parent
        if event.kind == kinds.CANVAS:
            return DocumentSaved(*fields)
        return MessagePosted(
            *fields,
            tagged_users=_list_tagged_users(event, author),
            pinned_agents=[
                UserId(tag[1])
                for tag in event.tags
                if len(tag) > 2 and tag[0] == "mention" and tag[2] == "agent-address"
            ],
            in_forum=event.kind in kinds.FORUM,
            claims_agent_answer=event.has_tag(ANSWERS_TAG),
        )

    def decode_text(self, encoded_text: str) -> str:
        return decode_escapes(encoded_text)

    def rebase_proof(self, proof: bytes, message: Memory, excerpt: Memory) -> bytes:
        return build_proof(rebuild_event(message, proof), excerpt.author, excerpt.text)

    def redact_proof(self, proof: bytes, message: Memory) -> bytes:
        event = rebuild_event(message, proof)
        tags = [tag for tag in event.tags if tag and tag[0] in _STRUCTURAL_TAGS]
        redacted = attrs.evolve(event, content=message.text, tags=tags)
        return build_proof(redacted, message.author, message.text)

    def upgrade_message(self, proof: bytes, message: Memory) -> tuple[str, bytes]:
        event = rebuild_event(message, proof)
        masked = mask_event(event)
        if masked is event and message.text == extract_text(event):
            return message.text, proof
        is_excerpt = message.text not in (event.content, extract_text(event))
        text = mask_secrets(message.text) if is_excerpt else extract_text(masked)
        return text, build_proof(masked, message.author, text)

    def get_tagged_users(self, proof: bytes, message: Memory) -> list[UserId]:
        return _list_tagged_users(rebuild_event(message, proof), message.author)

    def get_document_header(self, proof: bytes, document: Memory) -> DocumentHeader | None:
        return decode_header(rebuild_event(document, proof))

    def get_proof_owner(self, proof: bytes, message: Memory) -> UserId | None:
        return get_attested_owner(rebuild_event(message, proof))


def _list_tagged_users(event: Event, author: UserId) -> list[UserId]:
    # If the relay signed on the author's behalf, the first `p` tag only names that author.
    return [*map(UserId, event.get_tag_values("p")[int(event.pubkey != author) :])]


def decode_reaction(event: Event, channel: ChannelId) -> ReactionAdded:
    """As in NIP-25, the last `e` tag is the target, and empty content means `+`."""
    last_id = next(reversed(event.get_tag_values("e")), "")
    target = MessageId(last_id) if is_hex_id(last_id) else None
    kind = parse_reaction(event.content or "+")
    return ReactionAdded(event.id, channel, event.pubkey, event.created_at, target, kind)


def encode_event(event: Event) -> bytes:
    """Return the inbox payload that `BuzzCodec.decode_event` decodes."""
    return to_json(
        [event.id, event.pubkey, event.created_at, event.kind, event.tags, event.content, event.sig]
    )


def build_proof(event: Event, author: UserId, text: str) -> bytes:
    """Encode the fields of `event` that a memory with this `author` and `text` does not store."""
    signer = None if event.pubkey == author else event.pubkey
    content = None if event.content == text else event.content
    return to_json([event.kind, event.tags, event.sig, signer, content])


def rebuild_event(memory: Memory, proof: bytes) -> Event:
    """Return the event behind `memory`. It does not verify if it was masked or has been edited."""
    assert memory.event
    kind, tags, sig, signer, content = from_json(proof)
    text = memory.text if content is None else content
    return Event(memory.event, signer or memory.author, memory.created_at, kind, tags, text, sig)
