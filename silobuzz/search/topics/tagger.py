"""Scores each word of a text by how likely it is to be part of a topic's name.

Chat is mostly lower case, so the evidence is the word itself, its neighbours, and how rare it is.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import orjson

from silobuzz.models.onnx_model import WEIGHTS_DIRECTORY
from silobuzz.nlp.text.terms import fold_text, stem_word
from silobuzz.nlp.text.words import Word
from silobuzz.search.topics.weights import BIAS, load_weights

_RANK_BUCKET_SIZE = 4000
_RARE_BUCKET_MIN = 6
_UNCOMMON_BUCKET_MIN = 3


def score_words(words: Sequence[Word], model: str = "name") -> list[float]:
    """Return a probability for each of `words`, by `model`."""
    get_weight, scores = load_weights()[model].get, []
    for word, context in zip(words, _iterate_context_features(words), strict=True):
        logit = _score_own_features(word, model) + sum([get_weight(name, 0) for name in context])
        scores.append(1 / (1 + math.exp(-logit)))
    return scores


def iterate_word_features(words: Sequence[Word]) -> Iterator[list[str]]:
    """Yield the names of the binary features of each of `words`."""
    for word, context in zip(words, _iterate_context_features(words), strict=True):
        yield [*_list_own_features(word), *context]


def _iterate_context_features(words: Sequence[Word]) -> Iterator[tuple[str, str, str]]:
    for index, (word, following) in enumerate(itertools.zip_longest(words, words[1:])):
        before = words[index - 1].key if word.is_adjacent and index else "|"
        after = following.key if following and following.is_adjacent else "|"
        yield f"before {before}", f"after {after}", f"position {min(index, 12) // 3}"


@functools.lru_cache(maxsize=1 << 13)
def _score_own_features(word: Word, model: str) -> float:
    weights = load_weights()[model]
    return sum(weights.get(name, 0) for name in (BIAS, *_list_own_features(word)))


def _list_own_features(word: Word) -> tuple[str, ...]:
    shape, rank = _get_shape(word), _get_rank_bucket(word.text)
    return (
        f"word {word.key}",
        f"suffix {word.text[-3:].lower()}",
        f"shape {shape} {word.is_content}",
        f"rank {rank} {shape}",
        f"length {min(len(word.text), 8)}",
    )


def is_rare_word(spelling: str) -> bool:
    """Return whether `spelling` is so rare in English that it is likely a name or jargon."""
    bucket = _get_rank_bucket(spelling)
    return bucket is None or bucket >= _RARE_BUCKET_MIN


def is_uncommon_word(spelling: str) -> bool:
    """A weaker test than `is_rare_word`, which abbreviations such as "pg" and "db" pass."""
    bucket = _get_rank_bucket(spelling)
    return bucket is None or bucket >= _UNCOMMON_BUCKET_MIN


def is_proper_name(word: Word) -> bool:
    """Return whether `word` is rare in other workspaces' chat too, as "outage" is not."""
    return is_rare_word(word.text) and word.key not in load_weights()["workspace_counts"]


@functools.lru_cache(maxsize=1 << 14)
def _get_rank_bucket(spelling: str) -> int | None:
    """Return how rare `spelling` is in English, from 0, or None if the vocabulary lacks it."""
    folded, ranks = fold_text(spelling), _load_ranks()
    stem = stem_word(folded) if folded else ""
    found = [ranks[form] for form in (folded, stem, f"{stem}e") if form in ranks]
    return min(found) // _RANK_BUCKET_SIZE if found else None


def _get_shape(word: Word) -> str:
    text = word.text
    if any(map(str.isdigit, text)):
        return "number" if text[0].isdigit() else "code"
    if not text.isalpha():
        return "compound"
    if not text.isascii():
        return "accented"
    if text.islower():
        return "lower"
    if text.istitle():
        return "initial" if word.starts_sentence else "title"
    return "upper" if text.isupper() else "mixed"


@functools.cache
def _load_ranks() -> dict[str, int]:
    """The encoder's vocabulary is in order of frequency."""
    tokenizer = orjson.loads((WEIGHTS_DIRECTORY / "tokenizer.json").read_bytes())
    ranks: dict[str, int] = tokenizer["model"]["vocab"]
    return ranks
