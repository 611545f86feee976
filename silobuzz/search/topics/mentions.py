"""Collects the words and phrases that may name an entity, with the documents that mention them."""

import collections
import functools
import re
from collections.abc import Collection, Iterator, Sequence

import attrs

from silobuzz.nlp.text.identifiers import find_identifiers
from silobuzz.nlp.text.words import Word
from silobuzz.search.topics.documents import Document
from silobuzz.search.topics.naming import choose_spelling
from silobuzz.search.topics.tagger import is_rare_word

_DOCUMENT_COUNT_MIN = 2
_NAME_SCORE_MIN = 0.1
_NAME_WORDS_MAX = 4
_SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)+")


@attrs.define
class Mentions:
    """The occurrences of one `Word.key`."""

    occurrences: list[tuple[Document, int]] = attrs.Factory(list)
    """Each document with the index of the word in it."""

    @property
    def words(self) -> list[Word]:
        return [document.words[index] for document, index in self.occurrences]

    @property
    def documents(self) -> list[Document]:
        return list(dict.fromkeys(document for document, _ in self.occurrences))

    @functools.cached_property
    def spelling(self) -> str:
        return choose_spelling(self.words)

    @property
    def name_score(self) -> float:
        return sum(d.name_scores[index] for d, index in self.occurrences) / len(self.occurrences)

    @property
    def capitalized_share(self) -> float:
        return sum(map(_is_capitalized, self.words)) / len(self.occurrences)

    @property
    def is_distinctive(self) -> bool:
        return is_rare_word(self.spelling) or self.capitalized_share >= 0.5

    @property
    def is_identifier(self) -> bool:
        """Whether it is a ticket's id, or a name from code that recurs."""
        if self.spelling.isalpha():
            return False
        is_ticket = any(found.is_certain for found in find_identifiers(self.spelling))
        return is_ticket or (len(self.documents) > 1 and bool(_SNAKE_CASE.fullmatch(self.spelling)))

    def find_full_name(self) -> str:
        """Return the run of capitalized words that it is most often in, such as "Maison Orsel"."""
        runs = collections.Counter(_read_run(d.words, index) for d, index in self.occurrences)
        longer = [(run, count) for run, count in runs.most_common() if " " in run]
        is_consistent = longer and 2 * longer[0][1] > sum(count for _, count in longer)
        return longer[0][0] if is_consistent else self.spelling


def collect_mentions(
    documents: Sequence[Document], excluded_keys: Collection[str]
) -> Iterator[Mentions]:
    """Yield the identifiers that people wrote, and the recurring rare or capitalized words."""
    by_key: dict[str, Mentions] = collections.defaultdict(Mentions)
    for document in documents:
        for index, word in enumerate(document.words):
            if word.is_content and word.key not in excluded_keys and not word.text[0].isdigit():
                by_key[word.key].occurrences.append((document, index))
    for mentions in by_key.values():
        found = mentions.documents
        if all(d.memory.by_bot for d in found):
            continue
        is_recurring = len(found) >= _DOCUMENT_COUNT_MIN and mentions.name_score >= _NAME_SCORE_MIN
        if (is_recurring and mentions.is_distinctive) or mentions.is_identifier:
            yield mentions


def _read_run(words: Sequence[Word], index: int) -> str:
    """Return the name around `words[index]`, or that word alone if it is in a longer title."""

    def is_linked(second: int) -> bool:
        pair = words[second - 1 : second + 1] if second else ()
        return len(pair) == 2 and pair[1].is_adjacent and all(map(_is_name_part, pair))

    start, end = index, index + 1
    while end - start <= _NAME_WORDS_MAX and is_linked(start):
        start -= 1
    while end - start <= _NAME_WORDS_MAX and is_linked(end):
        end += 1
    if end - start > _NAME_WORDS_MAX:
        return words[index].text
    return " ".join(word.text for word in words[start:end]).strip(" &")


def _is_name_part(word: Word) -> bool:
    is_title = word.is_content and word.text.istitle() and word.text.isalpha()
    return word.text == "&" or (is_title and (not word.starts_sentence or is_rare_word(word.text)))


def _is_capitalized(word: Word) -> bool:
    return not word.text.islower() and not (word.starts_sentence and word.text.istitle())
