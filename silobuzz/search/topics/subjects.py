"""Extracts the name from a request such as "where are we with Nordvik?"."""

import itertools

from silobuzz.nlp.text.words import parse_words
from silobuzz.search.topics.tagger import score_words

_PROBABILITY_MIN = 0.15
_BEST_SHARE_MIN = 0.45
_WORDS_MAX = 60


def extract_subject(text: str) -> str:
    """Return the run of words in `text` that most likely names its subject, or "" if none does."""
    words = parse_words(text)[:_WORDS_MAX]
    scores = score_words(words, "subject")
    threshold = max(_PROBABILITY_MIN, _BEST_SHARE_MIN * max(scores, default=0))
    gains = (score - threshold for score in scores)
    totals = [0, *itertools.accumulate(gains)]
    spans = itertools.combinations(range(len(totals)), 2)
    start, end = max(spans, key=lambda span: totals[span[1]] - totals[span[0]], default=(0, 0))
    is_found = totals[end] > totals[start] and any(word.is_content for word in words[start:end])
    return " ".join(word.text for word in words[start:end]) if is_found else ""
