"""Whether two texts say the same, although their case, punctuation or value formats differ."""

import re

from silobuzz.nlp.text.strikethrough import remove_struck_text
from silobuzz.nlp.text.terms import extract_emoji, extract_terms, fold_text
from silobuzz.nlp.text.values import Value, find_values

# Words, the symbols that change their meaning (C++, <10, !=), and the sign before a value.
_TOKEN = re.compile(r"[^\W_]+[+#]*|(?<!\S)[-+]\Z|!=|[<>=$€£¥₹%]|[\u0900-\u0dff\u0e00-\u0eff]")
_APOSTROPHE = re.compile(r"(?<=\w)'(?:s\b|(?=\w))")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|without)\b|n't\b|!=")
_AUXILIARIES = frozenset({"is", "are", "was", "were", "has", "have", "got", "will"})
_BOUNDS = frozenset({"before", "after", "until", "from", "above", "below", "<", ">", "-"})
_PARSED_CHARACTERS_MAX = 2000
"""Longer texts are compared by their words only, since parsing values is slow."""
_ARTICLES = frozenset({"a", "an", "the"})


def normalize_text(text: str) -> str:
    """Return the key that the repeats of `text` share."""
    parts, values = _split_at_values(text)
    tokens = parts[0]
    for value, following in zip(values, parts[1:], strict=True):
        tokens += [f"{value.qualifier}{value.canonical}", *following]
    # Beside words, an emoji may be a status: "tests ✅" is not "tests ❌".
    return " ".join([*tokens, *extract_emoji(text)]) or text


def is_restatement(older: str, newer: str) -> bool:
    """Return whether the two have equal values, and either the same words or a mere reformatting.

    A reformatting writes a value in another format, and only adds or only drops some words.
    """
    (older_parts, older_values), (newer_parts, newer_values) = map(_split_at_values, (older, newer))
    if not _are_equal(older_values, newer_values) or extract_emoji(older) != extract_emoji(newer):
        return False
    if list(map(_remove_articles, older_parts)) == list(map(_remove_articles, newer_parts)):
        return True
    # "The 15:00 standup is cancelled" says something new about the value.
    if (
        not older_values
        or align_values(newer, older) == newer
        or any(_AUXILIARIES.intersection(parts[-1]) for parts in (older_parts, newer_parts))
    ):
        return False
    pairs = list(zip(map(_get_terms, older_parts), map(_get_terms, newer_parts), strict=True))
    return (
        _count_negations(older) == _count_negations(newer)
        and all(_BOUNDS.isdisjoint(one ^ other) for one, other in pairs)
        and (all(one <= other for one, other in pairs) or all(one >= other for one, other in pairs))
    )


def has_equal_values(older: str, newer: str) -> bool:
    """Return whether the two have any values, all of them equal, and neither negates the other."""
    older_values, newer_values = (_split_at_values(text)[1] for text in (older, newer))
    is_negation = _count_negations(older) != _count_negations(newer)
    return bool(older_values) and _are_equal(older_values, newer_values) and not is_negation


def align_values(text: str, reference: str) -> str:
    """Return `text` with each value that `reference` also has written as it is there."""
    known = list(find_values(reference))
    for value in reversed(list(find_values(text))):
        if equal := next(filter(value.is_equal, known), None):
            text = text[: value.start] + reference[equal.start : equal.end] + text[value.end :]
    return text


def _split_at_values(text: str) -> tuple[list[list[str]], list[Value]]:
    """Return the tokens before, between and after the values of `text`, and those values."""
    text = remove_struck_text(text)
    values = list(find_values(text)) if len(text) <= _PARSED_CHARACTERS_MAX else []
    starts = [0, *(value.end for value in values)]
    ends = [*(value.start for value in values), len(text)]
    return [_split_tokens(text[a:b]) for a, b in zip(starts, ends, strict=True)], values


def _split_tokens(text: str) -> list[str]:
    return _TOKEN.findall(_APOSTROPHE.sub("", fold_text(text)))


def _remove_articles(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in _ARTICLES]


def _are_equal(values: list[Value], others: list[Value]) -> bool:
    return len(values) == len(others) and all(map(Value.is_equal, values, others, strict=True))


def _get_terms(tokens: list[str]) -> set[str]:
    """Return the terms of `tokens`, and the stop words and symbols that make a value a bound."""
    return {*extract_terms(" ".join(tokens)), *_BOUNDS.intersection(tokens)}


def _count_negations(text: str) -> int:
    return len(_NEGATION.findall(fold_text(remove_struck_text(text))))
