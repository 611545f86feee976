"""Builds the signed event for an answer, and recovers journal state from one."""

import re
import sqlite3

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.answers import RenderedAnswer, Reply, ReplyTarget
from silobuzz.domain.documents import get_document_type
from silobuzz.domain.ids import ChannelId, MessageId, is_hex_id
from silobuzz.domain.memory import Memory, MemoryId, get_memory_id
from silobuzz.journal.queues import replies
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event, parse_event, sign_event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.threads import build_reply_tags
from silobuzz.transports.outgoing import RecoveredAnswer, record_recovered_answer
from silobuzz.transports.slack.ids import get_message_ts

ANSWERS_TAG = "answers"
"""Identifies the request, so that the relay is a second record of what has been answered."""

_FORGOT_TAG = "forgot"
_DECLINED_TAG = "declined"
_DOCUMENT_TAG = "document"
"""Identifies a quoted memory that no `buzz://message` link in the text identifies."""
_CITED_EVENT = re.compile(r"\]\(buzz://message\?channel=([^&\s]+)&id=([0-9a-f]{64})")


@attrs.frozen
class BuzzReplyBuilder:
    """The `ReplyBuilder` for Buzz. A payload is the JSON of a signed event."""

    _keys: Keys

    def build_reply(self, target: ReplyTarget, rendered: RenderedAnswer) -> Reply:
        request_id, answer = target.request_id, rendered.answer
        tags = [["h", target.channel], [ANSWERS_TAG, request_id]]
        if target.thread or not (target.in_dm or target.is_scheduled):
            tags += build_reply_tags(target.thread or request_id, request_id)
        if not target.by_bot:  # A `p` tag would trigger the bot, and could start a loop.
            tags.append(["p", target.asker])
        tags += [[_FORGOT_TAG, memory_id] for memory_id in answer.forgot]
        tags += [[_DOCUMENT_TAG, m.id] for m in rendered.quotes if _needs_tag(m)]
        tags += [[_DECLINED_TAG, request_id]] if answer.declines else []
        forum_kind = kinds.FORUM_POST if target.is_scheduled else kinds.FORUM_COMMENT
        kind = forum_kind if target.in_forum else kinds.MESSAGE
        return encode_reply(sign_event(self._keys, kind, rendered.text, tags))


def _needs_tag(memory: Memory) -> bool:
    is_from_slack = memory.event and get_message_ts(memory.channel, memory.event)
    return bool(is_from_slack or get_document_type(memory))


def encode_reply(event: Event) -> Reply:
    return Reply(event.id, to_json(event.to_wire()))


def decode_reply(payload: bytes) -> Event:
    return parse_event(from_json(payload))


def recover_reply(db: sqlite3.Connection, channel: ChannelId, reply: Event, now: float) -> bool:
    """Record what the agent's own `reply` shows that a restored or rebuilt journal may lack.

    Return whether `reply` lists memories to forget.
    """
    request = reply.get_tag_value(ANSWERS_TAG) or ""
    if replies.is_answer(db, reply.id):
        return False
    cited = _CITED_EVENT.findall(reply.content)
    cited += [(channel, document) for document in reply.get_tag_values(_DOCUMENT_TAG)]
    answer = RecoveredAnswer(
        id=reply.id,
        request=MessageId(request if is_hex_id(request) else ""),
        channel=channel,
        created_at=reply.created_at,
        quotes=[(get_memory_id(event), cited_channel) for cited_channel, event in cited],
        forgot=[MemoryId(memory) for memory in reply.get_tag_values(_FORGOT_TAG)],
        declines=reply.has_tag(_DECLINED_TAG),
    )
    record_recovered_answer(db, answer, now)
    return bool(answer.forgot)
