"""Mentions of a user by key: `nostr:npub1…`, or `@Name (<hex key>)` for a name that is shared."""

import functools
import re
from collections.abc import Iterator, Mapping

import bech32

from silobuzz.domain.ids import UserId

_KEY_MENTION = re.compile(
    r"(?:nostr:|@)?\b(?P<npub>npub1[02-9ac-hj-np-z]{58})\b| \((?P<key>[0-9a-f]{64})\)"
)
_KEY_START = re.compile(r" \([0-9a-f]{64}")


def find_user_keys(text: str) -> Iterator[UserId]:
    """Yield the keys that `text` mentions, in order."""
    return (key for _, key in locate_user_keys(text))


def locate_user_keys(text: str) -> Iterator[tuple[tuple[int, int], UserId]]:
    """Yield the span and the key of each mention in `text`."""
    for match in _KEY_MENTION.finditer(text) if may_have_key(text) else ():
        if key := _decode_mention(match):
            yield match.span(), key


def replace_user_keys(text: str, names: Mapping[UserId, str]) -> str:
    """Return `text` with each user in `names` mentioned as `@Name` only."""

    def replace_mention(match: re.Match[str]) -> str:
        if (key := _decode_mention(match)) is None or key not in names:
            return match[0]
        return f"@{names[key]}" if match["npub"] else ""

    return _KEY_MENTION.sub(replace_mention, text) if may_have_key(text) else text


def replace_npubs(text: str, handle: str) -> str:
    """Return `text` with `handle` for every npub, and without the keys that follow names."""
    if not may_have_key(text):
        return text
    return _KEY_MENTION.sub(lambda match: handle if match["npub"] else "", text)


def may_have_key(text: str) -> bool:
    return "npub1" in text or _KEY_START.search(text) is not None


def _decode_mention(match: re.Match[str]) -> UserId | None:
    return _decode_npub(match["npub"]) if match["npub"] else UserId(match["key"])


@functools.lru_cache(maxsize=1 << 10)
def _decode_npub(npub: str) -> UserId | None:
    _, words = bech32.bech32_decode(npub)
    key_bytes = bytes(bech32.convertbits(words or [], 5, 8, pad=False) or [])
    return UserId(key_bytes.hex()) if key_bytes else None
