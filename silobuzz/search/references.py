"""Resolves the message links and memory ids in a question. Every function blocks."""

import re
import sqlite3

import attrs

from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import listings
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.terms import extract_content_words
from silobuzz.search.engine import SearchRequest

_REFERENCES_MAX = 5
_EXCERPT_CHARACTERS = 120
_REFERENCE = re.compile(
    r"""
      \b[a-z]{2,12}://[^\s?]{0,200}\?(?:[^\s&]{1,100}&){0,5}id=(?P<link>[0-9a-f]{64})\b[\w&=-]*
    | (?:\b(?:id|event):?\ )?(?<![\w/=-])(?P<id>[0-9a-f]{8,16}|[0-9a-f]{64})(?![\w-])
    """,
    re.IGNORECASE | re.VERBOSE,
)


@attrs.frozen
class References:
    memories: tuple[Memory, ...]
    """The readable memories that the question refers to, in its order."""
    text: str = attrs.field(repr=False)
    """The question, with an excerpt of each of `memories` instead of its link or id."""
    has_other_words: bool


def resolve_references(db: sqlite3.Connection, request: SearchRequest) -> References:
    """A link to a hidden or absent message is reduced to its id, which only a quotation matches."""
    memories: list[Memory] = []

    def replace_reference(match: re.Match[str]) -> str:
        id_text = match["link"] or match["id"]
        # A memory that only a remote store holds has no text.
        readable = listings.find_by_id(db, id_text, request.channels)
        found = [m for m in readable if m.text and request.memory_filter.matches(m)]
        memories.extend(found)
        excerpts = (extract_excerpt(m.text, characters=_EXCERPT_CHARACTERS) for m in found)
        return " ".join(f"“{text}”" for text in excerpts) or match["link"] or match[0]

    text = _REFERENCE.sub(replace_reference, request.text, _REFERENCES_MAX)
    other_words = extract_content_words(_REFERENCE.sub(" ", request.text))
    return References(tuple(dict.fromkeys(memories)), text, bool(other_words))
