"""Quoting untrusted text inertly, in any markup language that has backtick code spans."""

import re
from collections.abc import Callable

from silobuzz.common.text import collapse_whitespace

CODE_PATTERN = r"```.*?```|`[^`]*`"
"""A fenced block or a code span. Compile it with `re.DOTALL`."""

_PLAIN_NAME = re.compile(r"[^\W_]+(?:[ '-][^\W_]+)*")
_CODE_SPAN_OR_WORD = re.compile(r"`(?P<code>[^`]+)`(?P<punctuation>[.,;:!?)]?)(?!\S)|\S+")


def is_plain_name(text: str) -> bool:
    return _PLAIN_NAME.fullmatch(text) is not None


def quote_words(
    text: str,
    markup: re.Pattern[str],
    quote_code: Callable[[str], str],
    escape_text: Callable[[str], str] = str,
) -> str:
    """Put `text` in quotation marks on one line. A word with `markup` becomes a code span."""

    def quote_word(match: re.Match[str]) -> str:
        if match["code"]:
            return quote_code(match["code"]) + match["punctuation"]
        return quote_code(match[0]) if markup.search(match[0]) else escape_text(match[0])

    return f"“{_CODE_SPAN_OR_WORD.sub(quote_word, collapse_whitespace(text))}”"
