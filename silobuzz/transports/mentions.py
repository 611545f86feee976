"""Implements `MentionMatcher` for the decoded text of any transport."""

import re
from collections.abc import Callable, Sequence

from silobuzz.domain.ids import UserId
from silobuzz.transports.buzz.keys import encode_npub
from silobuzz.transports.quoting import CODE_PATTERN

_LEADING_SEPARATORS = re.compile(r"\A[\s,:]+")
"""Slack's composer may put a no-break space after a mention."""


class Mentions:
    """Finds a handle as a whole word, or the agent's npub, outside code."""

    def __init__(self, handles: Sequence[str], key: UserId) -> None:
        handle = "|".join(map(re.escape, handles))
        # The desktop adds the key to disambiguate a handle; any other key is another user.
        by_handle = rf"(?<![a-z0-9_.@/-])@(?:{handle})(?![a-z0-9_-]|\.[a-z0-9])"
        by_handle += rf"(?: \({key}\)|(?! \([0-9a-f]{{64}}\)))"
        by_key = rf"(?:nostr:|@)?{encode_npub(key)}"
        self._code_or_mention = re.compile(
            rf"{CODE_PATTERN}|(?P<mention>{by_handle}|{by_key})", re.IGNORECASE | re.DOTALL
        )
        self._leading_vocative = re.compile(
            rf"(?:(?:hey|hi|okay|ok|so|and)[, ]+)?(?:{handle})(?P<separator>[,:.!?]+ *| +|$)",
            re.IGNORECASE,
        )
        self._trailing_vocative = re.compile(rf", ?(?:{handle})(?=[.!?]*$)", re.IGNORECASE)

    def strip_vocative(self, text: str, is_request: Callable[[str], bool]) -> str | None:
        """Return `text` without a bare handle that addresses the agent, or None if it has none.

        Speech has no `@`. Unless punctuation sets the handle off, it may be the sentence's subject,
        so the remainder must satisfy `is_request`.
        """
        if match := self._leading_vocative.match(text):
            remainder = text[match.end() :]
            if match["separator"].strip() or is_request(remainder):
                return remainder
        remainder, match_count = self._trailing_vocative.subn("", text)
        return remainder if match_count and is_request(remainder) else None

    def has_mention(self, text: str) -> bool:
        if "@" not in text and "npub1" not in text:
            return False
        return any(match["mention"] for match in self._code_or_mention.finditer(text))

    def remove_mentions(self, text: str) -> str:
        remainder = self._code_or_mention.sub(
            lambda match: "" if match["mention"] else match[0], text
        )
        return _LEADING_SEPARATORS.sub("", remainder).rstrip()
