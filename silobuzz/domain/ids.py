"""A type for each kind of id, so that one cannot be passed for another."""

import re
from typing import NewType

MessageId = NewType("MessageId", str)
"""64 lower-case hex characters."""

UserId = NewType("UserId", str)
"""64 lower-case hex characters. On Buzz, a BIP-340 x-only key. See also `embed_native_id`."""

ChannelId = NewType("ChannelId", str)
"""A lower-case UUID on Buzz, and Slack's own id there; any text on a plain relay."""

_HEX_ID = re.compile(r"[0-9a-f]{64}")
_NATIVE_ID = re.compile(r"[A-Z][A-Z0-9]{1,15}")


def is_hex_id(text: str) -> bool:
    """Return whether `text` has the format of a `MessageId` or a `UserId`."""
    return _HEX_ID.fullmatch(text) is not None


def embed_native_id(digest: str, native_id: str) -> UserId:
    """Return the hex `digest`, with its second half replaced by a chat system's own short user id.

    If `native_id` is not up to 16 capital letters and digits, `digest` is returned unchanged.
    """
    if not _NATIVE_ID.fullmatch(native_id):
        return UserId(digest)
    return UserId(digest[:32] + native_id.encode().ljust(16, b"\0").hex())


def get_native_id(user: str) -> str | None:
    """Return the id that `embed_native_id` put in `user`, which is the one that people know."""
    if not is_hex_id(user):
        return None
    native_id = bytes.fromhex(user[32:]).rstrip(b"\0").decode("latin-1")
    return native_id if _NATIVE_ID.fullmatch(native_id) else None


def shorten_user_id(user: str) -> str:
    """Return the label of a user whose name is unknown."""
    return get_native_id(user) or user[:8]
