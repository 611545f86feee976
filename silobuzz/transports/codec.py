"""`JournalCodec`: decodes the blobs of every transport, since one journal may hold several."""

import attrs

from silobuzz.domain.documents import DocumentHeader
from silobuzz.domain.events import MessageEvent
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory
from silobuzz.domain.transport import EventCodec
from silobuzz.transports.buzz.codec import BuzzCodec
from silobuzz.transports.slack.codec import SlackCodec, is_slack_blob, is_slack_text

_BUZZ, _SLACK = BuzzCodec(), SlackCodec()


@attrs.frozen
class JournalCodec:
    """Implements `EventCodec` by dispatching on the blob."""

    def decode_event(self, payload: bytes, channel: ChannelId, author: UserId) -> MessageEvent:
        return _select_codec(payload).decode_event(payload, channel, author)

    def decode_text(self, encoded_text: str) -> str:
        return (_SLACK if is_slack_text(encoded_text) else _BUZZ).decode_text(encoded_text)

    def rebase_proof(self, proof: bytes, message: Memory, excerpt: Memory) -> bytes:
        return _select_codec(proof).rebase_proof(proof, message, excerpt)

    def redact_proof(self, proof: bytes, message: Memory) -> bytes:
        return _select_codec(proof).redact_proof(proof, message)

    def upgrade_message(self, proof: bytes, message: Memory) -> tuple[str, bytes]:
        return _select_codec(proof).upgrade_message(proof, message)

    def get_tagged_users(self, proof: bytes, message: Memory) -> list[UserId]:
        return _select_codec(proof).get_tagged_users(proof, message)

    def get_document_header(self, proof: bytes, document: Memory) -> DocumentHeader | None:
        return _select_codec(proof).get_document_header(proof, document)

    def get_proof_owner(self, proof: bytes, message: Memory) -> UserId | None:
        return _select_codec(proof).get_proof_owner(proof, message)


def _select_codec(blob: bytes) -> EventCodec:
    return _SLACK if is_slack_blob(blob) else _BUZZ
