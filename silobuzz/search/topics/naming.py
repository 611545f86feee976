"""Names a group of memories after its most distinctive words."""

import collections
import itertools
import math
from collections.abc import Collection, Mapping, Sequence

from silobuzz.models.message_encoder import CONTEXTUAL
from silobuzz.nlp.text.words import Word, build_key
from silobuzz.search.topics.documents import Document, compute_centroid, encode_name
from silobuzz.search.topics.tagger import is_rare_word

_PHRASE_SHARE_MIN = 0.2
"""Of the best word's score, what the word beside it needs to form a phrase."""
_PHRASE_WORD_SCORE_MIN = 0.15
"""What both words need in a phrase that occurs only once."""
_SMALL_TALK_WEIGHT = 0.2
_OPENING_WEIGHT = 2.5
_MODEL_TOPIC_CHARACTERS_MAX = 60
_ENCODED_WORD_COUNT = 4
_ENCODED_PHRASE_COUNT = 3
_COSINE_SCALE = 14

type _Scores = Mapping[tuple[str, ...], float]
"""Candidate names, each as the keys of its words."""


class GroupNamer:
    """Runs the encoder for the first `encoded_groups_max` groups whose best word is ordinary."""

    def __init__(self, excluded_keys: Collection[str], encoded_groups_max: int) -> None:
        self._excluded_keys = excluded_keys
        self._remaining_count = encoded_groups_max

    def choose_name(self, group: Sequence[Document]) -> str:
        """Return a language model's label for `group`, or one or two of its words, or ""."""
        if label := _choose_model_topic(group):
            return label
        if not (words := _score_words(group, self._excluded_keys)):
            return ""
        top = max(words, key=words.__getitem__)
        phrases = _score_phrases([d for d in group if top[0] in d.word_keys], words, top[0])
        with_top = {
            pair: score
            for pair, (score, is_likely) in phrases.items()
            if is_likely and score >= _PHRASE_SHARE_MIN * words[top]
        }
        name = _spell_name(max(with_top, key=with_top.__getitem__, default=top), group)
        if with_top or is_rare_word(name) or len(group) == 1 or not self._remaining_count:
            return name
        self._remaining_count -= 1
        phrases = _score_phrases(group, words)
        return _choose_nearest(group, words, {pair: v[0] for pair, v in phrases.items()})


def choose_spelling(occurrences: Sequence[Word]) -> str:
    """Return the commonest spelling. One that does not start a sentence is preferred."""
    counts = collections.Counter[str]()
    for word in occurrences:
        counts[word.text] += 1 if word.starts_sentence and word.text.istitle() else 4
    return counts.most_common(1)[0][0]


def _score_words(group: Sequence[Document], excluded_keys: Collection[str]) -> _Scores:
    scores: dict[str, float] = collections.defaultdict(float)
    for document in group:
        weight = _SMALL_TALK_WEIGHT + document.substance
        for key, score in document.best_scores.items():
            scores[key] += score * weight
    # A conversation names its subject when it opens, and later turns leave it implicit.
    opening = min(group, key=lambda d: (d.substance < 0.5, d.memory.created_at, d.seq))
    return {
        (key,): score * (_OPENING_WEIGHT if key in opening.keys else 1)
        for key, score in scores.items()
        if key not in excluded_keys
    }


def _score_phrases(
    group: Sequence[Document], words: _Scores, required_key: str | None = None
) -> dict[tuple[str, ...], tuple[float, bool]]:
    """Return a score for each pair of adjacent `words`, and whether it is likely to be a name."""
    found: dict[tuple[str, ...], list[float]] = collections.defaultdict(list)
    for document in group:
        scored = zip(document.words, document.name_scores, strict=True)
        for (first, first_score), (second, second_score) in itertools.pairwise(scored):
            is_required = not required_key or required_key in (first.key, second.key)
            if is_required and second.is_adjacent and first.key != second.key:
                found[first.key, second.key].append(min(first_score, second_score))
    return {
        pair: (
            len(scores) * min(words[pair[:1]], words[pair[1:]]),
            len(scores) > 1 or scores[0] >= _PHRASE_WORD_SCORE_MIN,
        )
        for pair, scores in found.items()
        if pair[:1] in words and pair[1:] in words
    }


def _choose_nearest(group: Sequence[Document], words: _Scores, phrases: _Scores) -> str:
    """Return the candidate whose vector best describes `group`, as "days" or "cut" never does."""
    centroid = compute_centroid(group)
    logits = {}
    for scores, count in ((words, _ENCODED_WORD_COUNT), (phrases, _ENCODED_PHRASE_COUNT)):
        for keys in sorted(scores, key=scores.__getitem__, reverse=True)[:count]:
            name = _spell_name(keys, group)
            vector = encode_name(name).vectors[CONTEXTUAL]
            logits[name] = _COSINE_SCALE * float(vector @ centroid) + math.log(scores[keys])
    return max(logits, key=logits.__getitem__)


def _spell_name(keys: Sequence[str], group: Sequence[Document]) -> str:
    holders = (document for document in group if not document.word_keys.isdisjoint(keys))
    words = [word for document in holders for word in document.words]
    return " ".join(choose_spelling([word for word in words if word.key == key]) for key in keys)


def _choose_model_topic(group: Sequence[Document]) -> str:
    labels = [d.model_topic for d in group if 0 < len(d.model_topic) <= _MODEL_TOPIC_CHARACTERS_MAX]
    counts = collections.Counter(map(build_key, labels))
    return max(labels, key=lambda label: counts[build_key(label)], default="")
