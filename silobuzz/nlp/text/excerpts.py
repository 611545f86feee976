"""Extracts the passage of a long text that best matches a query."""

import re

from silobuzz.common.text import collapse_whitespace
from silobuzz.nlp.text.similar_words import WordMatcher
from silobuzz.nlp.text.spellings import extract_index_words, extract_written_words
from silobuzz.nlp.text.strikethrough import is_fully_struck, remove_struck_text
from silobuzz.nlp.text.terms import extract_content_words, stem_word

_EXCERPT_CHARACTERS = 360
_EXPANDED_WORDS_MAX = 4

_PASSAGE = re.compile(r".{1,120}(?:\s|$)|.{120}")


def extract_excerpt(text: str, query: str = "", *, characters: int = _EXCERPT_CHARACTERS) -> str:
    """Return `text` on one line, cut to about `characters` around the most terms of `query`.

    Struck-through spans are omitted, unless they are all that `text` has.
    """
    text = collapse_whitespace(text if is_fully_struck(text) else remove_struck_text(text))
    if len(text) <= characters:
        return text
    query_terms = set(map(stem_word, extract_index_words(query)))
    passages = _PASSAGE.findall(text if query_terms else text[: 2 * characters])
    passage_words = list(map(extract_written_words, passages))
    vocabulary = set[str]().union(*passage_words)
    if query_terms and query_terms.isdisjoint(map(stem_word, vocabulary)):
        if not query_terms.isdisjoint(map(stem_word, extract_index_words(text))):
            passage_words = list(map(extract_index_words, passages))  # Several times slower.
        for word in extract_content_words(query)[:_EXPANDED_WORDS_MAX]:
            query_terms.update(map(stem_word, WordMatcher().find_similar(word, vocabulary)))
    matched_terms = [query_terms.intersection(map(stem_word, words)) for words in passage_words]
    passage_count = max(characters // 120, 1)
    start = max(
        range(len(passages)),
        key=lambda index: (
            len(set().union(*matched_terms[index : index + passage_count])),
            bool(matched_terms[index]),
        ),
    )
    prefix = "… " if start else ""
    suffix = " …" if start + passage_count < len(passages) else ""
    return prefix + "".join(passages[start : start + passage_count]).strip() + suffix
