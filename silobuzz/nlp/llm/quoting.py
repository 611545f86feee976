"""Chat text in a prompt. It cannot end its quotation, forge a message or start a chat role."""

import collections
import math
import re
from collections.abc import Iterable, Mapping

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.ids import UserId
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.strikethrough import remove_struck_text

_LINE_BREAK = " ¶ "
_NAME_CHARACTERS_MAX = 32
_BYTES_PER_TOKEN = 3

_DELIMITERS = str.maketrans('"“”＂[]', "''''()")
_CONTROL_TOKEN_START = re.compile(r"<(?![\s\d=])")
_NAME_WORD = re.compile(r"[^\W_]+")


def quote_text(text: str) -> str:
    """Return `text` on one line, between double quotes."""
    line = _LINE_BREAK.join(filter(None, map(collapse_whitespace, text.splitlines())))
    # Servers read `<|im_end|>` or `[INST]` as the end of the user's turn, even inside quotes.
    return f'"{_CONTROL_TOKEN_START.sub("‹", line.translate(_DELIMITERS))}"'


def shorten_text(text: str, characters_max: int, question: str = "") -> str:
    """Return `text` without struck spans: whole if it fits, or else its excerpt for `question`."""
    text = remove_struck_text(text)
    if len(text) <= characters_max:
        return text
    return extract_excerpt(text, question, characters=characters_max)


def simplify_name(name: str, separator: str = " ") -> str:
    """Return at most three words of `name`, with no punctuation but `separator`."""
    return separator.join(_NAME_WORD.findall(name)[:3])[:_NAME_CHARACTERS_MAX]


def assign_speaker_names(users: Iterable[UserId], names: Mapping[UserId, str]) -> dict[UserId, str]:
    """Return a distinct name for each of `users`. Namesakes are numbered in order of appearance."""
    counts, speakers = collections.Counter[str](), {}
    for user in dict.fromkeys(users):
        name = simplify_name(names.get(user, "")) or "Someone"
        counts[name.casefold()] += 1
        speakers[user] = name if (count := counts[name.casefold()]) == 1 else f"{name}~{count}"
    return speakers


def estimate_tokens(text: str) -> int:
    """Estimate the length of `text` for any model. Many tokenizers spend a token on each digit."""
    digit_count = sum(map(str.isdigit, text))
    byte_count = len(text.encode(errors="replace"))
    return digit_count + math.ceil((byte_count - digit_count) / _BYTES_PER_TOKEN)
