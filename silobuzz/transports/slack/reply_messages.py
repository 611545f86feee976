"""Builds the message for an answer, and recovers journal state from a posted one.

`chat.postMessage` has no idempotency key, so each answer's metadata names its request. The whole
workspace can read metadata, so it holds only ids.
"""

import secrets
import sqlite3

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.answers import RenderedAnswer, Reply, ReplyTarget
from silobuzz.domain.ids import ChannelId, MessageId, is_hex_id
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import replies
from silobuzz.transports.outgoing import RecoveredAnswer, record_recovered_answer
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string, list_strings
from silobuzz.transports.slack.links import list_linked_messages
from silobuzz.transports.slack.messages import ANSWER_EVENT_TYPE


@attrs.frozen
class SlackReplyBuilder:
    """The `ReplyBuilder` for Slack. A payload is the JSON of arguments for `chat.postMessage`.

    A reply's id is random until Slack assigns it a `ts`.
    """

    def build_reply(self, target: ReplyTarget, rendered: RenderedAnswer) -> Reply:
        reply_id, answer = MessageId(secrets.token_hex(32)), rendered.answer
        is_top_level = target.in_dm or target.is_scheduled
        thread = target.thread or (None if is_top_level else target.request_id)
        payload = {"request": target.request_id, "reply": reply_id, "declines": answer.declines}
        if answer.forgot:
            payload["forgot"] = answer.forgot
        arguments = {
            "text": rendered.text,
            "thread_ts": thread and ids.get_message_ts(target.channel, thread),
            "metadata": {"event_type": ANSWER_EVENT_TYPE, "event_payload": payload},
            "unfurl_links": False,
            "unfurl_media": False,
        }
        return Reply(reply_id, to_json(arguments))


def decode_reply(payload: bytes) -> JsonObject:
    arguments: JsonObject = from_json(payload)
    return arguments


def get_answered_request(message: JsonObject) -> MessageId | None:
    """Return the request that `message` names. Anyone can set it, so check the author first."""
    request = get_string(_get_payload(message), "request")
    return MessageId(request) if is_hex_id(request) else None


def record_answer(
    db: sqlite3.Connection, channel: ChannelId, message: JsonObject, now: float
) -> bool:
    """Record that the agent's own `message` is published. Return whether that was unknown."""
    answer_id = ids.build_message_id(channel, message["ts"])
    if not (request := get_answered_request(message)) or replies.is_answer(db, answer_id):
        return False
    payload = _get_payload(message)
    if replies.assign_message_id(db, request, MessageId(get_string(payload, "reply")), answer_id):
        replies.mark_published(db, answer_id, request, channel)
        return True
    if replies.is_answered(db, request):  # A post that timed out was applied after its lookup.
        replies.mark_published(db, answer_id, request, channel)
        replies.retract_answer(db, answer_id)
        return True
    linked = list_linked_messages(get_string(message, "text"))
    quotes = [(get_memory_id(cited), cited_channel) for cited_channel, cited in linked]
    answer = RecoveredAnswer(
        id=answer_id,
        request=request,
        channel=channel,
        created_at=ids.get_seconds(message["ts"]),
        quotes=quotes,
        forgot=[*map(MemoryId, list_strings(payload, "forgot"))],
        declines=payload.get("declines") is True,
    )
    record_recovered_answer(db, answer, now)
    # Slack does not replay deletions, so nothing else would retract it.
    replies.retract_quoting_answers(db, erasure.filter_tombstoned(db, [id_ for id_, _ in quotes]))
    return True


def _get_payload(message: JsonObject) -> JsonObject:
    metadata = get_object(message, "metadata")
    is_answer = metadata.get("event_type") == ANSWER_EVENT_TYPE
    return get_object(metadata, "event_payload") if is_answer else {}
