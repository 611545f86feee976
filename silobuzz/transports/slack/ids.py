"""Converts Slack's ids to the journal's 64 hex characters and back, with no lookup table.

Each id starts with a hash and ends with the value that was hashed. The hash makes the first 16
characters unique, and distinguishes these ids from those of any other transport.
"""

import functools
import hashlib
import re
from typing import TypeIs

from silobuzz.domain.ids import (
    ChannelId,
    MessageId,
    UserId,
    embed_native_id,
    get_native_id,
    is_hex_id,
)

_TS = re.compile(r"[0-9]{1,12}\.[0-9]{6}")
_SLACK_USER_ID = re.compile(r"[UWB][A-Z0-9]{2,15}")
_SLACK_CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]{1,15}")
_MICROSECONDS_PER_SECOND = 1_000_000


def is_ts(value: object) -> TypeIs[str]:
    """Return whether `value` is a message timestamp, such as `1700000000.000100`."""
    return isinstance(value, str) and _TS.fullmatch(value) is not None


def get_microseconds(ts: str) -> int:
    """Return `ts` as an exact sort key."""
    return int(ts.replace(".", ""))


def get_seconds(ts: str) -> int:
    return int(ts.partition(".")[0])


def format_ts(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, _MICROSECONDS_PER_SECOND)
    return f"{seconds:010}.{fraction:06}"


def build_message_id(channel: ChannelId, ts: str) -> MessageId:
    """Return the id of the message `ts`, which must satisfy `is_ts`, in `channel`."""
    microseconds = get_microseconds(ts)
    return MessageId(f"{_hash_parts(channel, microseconds)[:48]}{microseconds:016x}")


def get_message_ts(channel: ChannelId, message: MessageId) -> str | None:
    """Invert `build_message_id`. Return None if `message` is not a Slack message of `channel`."""
    if not is_hex_id(message):
        return None
    ts = format_ts(int(message[48:], 16))
    return ts if build_message_id(channel, ts) == message else None


def build_edit_id(message: MessageId, edit_ts: str) -> MessageId:
    return MessageId(_hash_parts("edit", message, edit_ts))


def build_deletion_id(target: MessageId) -> MessageId:
    """Return the id of the event that deletes `target`, a message or a reaction."""
    return MessageId(_hash_parts("deletion", target))


def build_reaction_id(
    message: MessageId, user: UserId, reaction: str, generation: int = 0
) -> MessageId:
    """`generation` counts how often `user` has removed it: a deleted id is never stored again."""
    return MessageId(_hash_parts("reaction", message, user, reaction, generation))


@functools.lru_cache(maxsize=1 << 14)
def build_user_id(slack_id: str) -> UserId:
    """Return the id of a user or a bot. Any other text, such as a name, gives a one-way id."""
    return embed_native_id(_hash_parts("user", slack_id), slack_id)


def get_slack_user_id(user: UserId) -> str | None:
    """Invert `build_user_id`. Return None if `user` is one-way, or of another transport."""
    slack_id = get_native_id(user)
    return slack_id if slack_id and build_user_id(slack_id) == user else None


def is_slack_user_id(text: str) -> bool:
    """Return whether `text` has the format of a member ID or a bot ID, such as `U012AB3CD`."""
    return _SLACK_USER_ID.fullmatch(text) is not None


def is_slack_channel_id(channel: ChannelId) -> bool:
    return _SLACK_CHANNEL_ID.fullmatch(channel) is not None


def _hash_parts(*parts: str | int) -> str:
    text = ":".join(map(str, ("slack", *parts)))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
