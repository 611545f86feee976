"""Slack messages in a package. Slack signs nothing, so they are trusted as a Slack export's are.

They keep their ids and threads, and are therefore one memory with the same message read live.
"""

import attrs

from silobuzz.domain.memory import QUOTED, Memory, Origin, get_memory_id
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.lifecycle.records import MemoryRecord
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.codec import SlackCodec, build_proof, is_slack_blob

_MENTIONS_MAX = 1000


def is_slack_record(record: MemoryRecord) -> bool:
    return record.proof is not None and is_slack_blob(record.proof)


def list_slack_mentions(record: MemoryRecord) -> list[str]:
    """Return the member IDs that the message notified, if it is a Slack message."""
    if not (record.proof and is_slack_record(record)):
        return []
    tagged_users = SlackCodec().get_tagged_users(record.proof, record.memory)
    return list(filter(None, map(ids.get_slack_user_id, tagged_users)))


def restore_slack_message(unverified: Memory, mentions: list[str]) -> tuple[Memory, bytes] | None:
    """Return the message and its proof, or None if any of its ids could be another transport's."""
    channel, event, thread = unverified.channel, unverified.event, unverified.thread
    if not (event and (ts := ids.get_message_ts(channel, event))):
        return None
    if not (ids.is_slack_channel_id(channel) and ids.get_slack_user_id(unverified.author)):
        return None
    if unverified.created_at != ids.get_seconds(ts):
        return None
    thread = thread if thread and ids.get_message_ts(channel, thread) else None
    message = attrs.evolve(
        unverified,
        id=get_memory_id(event),
        text=mask_secrets(unverified.text),
        origin=Origin.MESSAGE,
        thread=thread,
        parent=thread,
        credit=QUOTED if unverified.credit == QUOTED else "",
    )
    tagged_users = [ids.build_user_id(user) for user in mentions[:_MENTIONS_MAX]]
    return message, build_proof(tagged_users)
