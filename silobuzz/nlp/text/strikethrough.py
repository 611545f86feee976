"""Markdown strikethrough, with which authors retract a part of a message."""

import re

_REMARK_WORDS_MAX = 4
# A span ends with its paragraph, and has no whitespace just inside its markers.
_CODE_OR_STRUCK = re.compile(
    r"```.*?```|`[^`]*`|(?P<struck>(?<!~)~~(?![\s~])(?:(?!~~|\n\s*\n).)+(?<!\s)~~)", re.DOTALL
)


def remove_struck_text(text: str) -> str:
    """Return `text` without its `~~struck-through~~` spans. Code is left unchanged."""
    if "~~" not in text:
        return text
    return _CODE_OR_STRUCK.sub(lambda match: " " if match["struck"] else match[0], text)


def is_fully_struck(text: str) -> bool:
    """Return whether `text` has a struck-through span, and no letter or digit outside one."""
    remainder = remove_struck_text(text)
    return remainder != text and not any(map(str.isalnum, remainder))


def is_retraction(text: str) -> bool:
    """Return whether `text` is a struck-through statement and a remark like "not needed"."""
    remainder = remove_struck_text(text)
    is_remark = len(remainder.split()) <= _REMARK_WORDS_MAX and 2 * len(remainder) < len(text)
    return text.lstrip().startswith("~~") and is_remark
