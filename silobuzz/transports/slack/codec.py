"""The blobs that the journal stores for Slack. Each is distinguishable from a Buzz blob.

Slack signs nothing, so a proof holds only what a memory lacks: the users whom its message notified.
"""

from collections.abc import Collection

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.documents import DocumentHeader
from silobuzz.domain.events import (
    DeletionAuthority,
    MessageDeleted,
    MessageEdited,
    MessageEvent,
    MessagePosted,
    ReactionAdded,
)
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory
from silobuzz.domain.reactions import ReactionKind
from silobuzz.nlp.text.secrets import mask_secrets

_BLOB_PREFIX = b'{"slack":'
_TEXT_PREFIX = "\ufdd0slack:"
"""Starts with a Unicode noncharacter, which is reserved for an application's internal use."""


@attrs.frozen
class SlackCodec:
    """Implements `EventCodec`."""

    def decode_event(self, payload: bytes, channel: ChannelId, author: UserId) -> MessageEvent:
        event_type, event_id, sender, created_at, *fields = from_json(payload)["slack"]
        match event_type, fields:
            case "posted", [text, thread, tagged_users, claims_agent_answer]:
                return MessagePosted(
                    *(event_id, channel, author, sender, created_at, text),
                    *(build_proof(tagged_users), thread, thread),
                    tagged_users=tagged_users,
                    has_flat_threads=True,
                    claims_agent_answer=claims_agent_answer,
                )
            case "edited", [target, text]:
                encoded = encode_text(text)
                return MessageEdited(event_id, channel, sender, created_at, target, text, encoded)
            case "deleted", [target]:
                authority = DeletionAuthority.SERVER
                return MessageDeleted(event_id, channel, sender, created_at, target, authority)
            case "reacted", [target, kind]:
                reaction_kind = ReactionKind(kind) if kind else None
                return ReactionAdded(event_id, channel, sender, created_at, target, reaction_kind)
        raise ValueError(f"unknown Slack inbox payload type {event_type!r}")

    def decode_text(self, encoded_text: str) -> str:
        return encoded_text.removeprefix(_TEXT_PREFIX)

    def rebase_proof(self, proof: bytes, message: Memory, excerpt: Memory) -> bytes:
        return proof

    def redact_proof(self, proof: bytes, message: Memory) -> bytes:
        return proof

    def upgrade_message(self, proof: bytes, message: Memory) -> tuple[str, bytes]:
        return mask_secrets(message.text), proof

    def get_tagged_users(self, proof: bytes, message: Memory) -> list[UserId]:
        return [*map(UserId, from_json(proof)["slack"])]

    def get_document_header(self, proof: bytes, document: Memory) -> DocumentHeader | None:
        return None

    def get_proof_owner(self, proof: bytes, message: Memory) -> UserId | None:
        return None


def encode_event(event: MessageEvent) -> bytes:
    """Return the inbox payload of `event`. The row's `author` is `get_event_author(event)`."""
    fields: tuple[object, ...]
    match event:
        case MessagePosted():
            tagged_users = list(event.tagged_users)
            fields = "posted", event.text, event.thread, tagged_users, event.claims_agent_answer
        case MessageEdited():
            fields = "edited", event.target, event.text
        case MessageDeleted():
            fields = "deleted", event.target
        case ReactionAdded():
            fields = "reacted", event.target, event.kind
        case _:
            raise ValueError(f"Slack has no event of type {type(event).__name__}")
    return to_json({"slack": [fields[0], event.id, event.sender, event.created_at, *fields[1:]]})


def get_event_author(event: MessageEvent) -> UserId:
    return event.author if isinstance(event, MessagePosted) else event.sender


def build_proof(tagged_users: Collection[UserId]) -> bytes:
    return to_json({"slack": list(tagged_users)})


def encode_text(text: str) -> str:
    return _TEXT_PREFIX + text


def is_slack_blob(blob: bytes) -> bool:
    """Return whether `blob`, an inbox payload or a proof, is one that `SlackCodec` decodes."""
    return blob.startswith(_BLOB_PREFIX)


def is_slack_text(encoded_text: str) -> bool:
    return encoded_text.startswith(_TEXT_PREFIX)
