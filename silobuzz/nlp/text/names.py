"""Finds the people whom a text names, among those of one channel."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.nlp.text.terms import extract_content_words, fold_text
from silobuzz.nlp.text.user_keys import find_user_keys, locate_user_keys, may_have_key

_WORD = re.compile(r"[^\W_]+")
_HANDLE = re.compile(r"(?<![\w.@/-])@[^\W_][\w.-]*")
_CODE_OR_URL = re.compile(r"```.*?(?:```|$)|`[^`]*`|\b\w+://\S+|[\w.+-]+@\w[\w.-]*", re.DOTALL)
_NAME_GAP_CHARACTERS_MAX = 2


@attrs.frozen
class NameMention:
    start: int
    end: int
    users: frozenset[UserId]
    """Several if the text does not tell namesakes apart; none for an unknown handle."""


class Roster:
    """An index of the display names of a channel's people."""

    def __init__(self, names: Mapping[UserId, str], bots: Collection[UserId] = ()) -> None:
        """The name of one of `bots` is often an ordinary word, so it counts only after `@`."""
        self.names = names
        self.bots = bots
        self._by_first_word: dict[str, dict[UserId, list[str]]] = {}
        for user, name in names.items():
            if words := _WORD.findall(fold_text(name)):
                self._by_first_word.setdefault(words[0], {})[user] = words

    def find_mentions(self, text: str, tagged: Collection[UserId] = ()) -> list[NameMention]:
        """Return the names, handles and keys in `text`, in order.

        `tagged` are the users whom the client notified. They tell namesakes apart.
        """
        mentions = [NameMention(*span, frozenset({key})) for span, key in locate_user_keys(text)]
        excluded = [match.span() for match in _CODE_OR_URL.finditer(text)]
        excluded += [(mention.start, mention.end) for mention in mentions]

        def is_excluded(position: int) -> bool:
            return any(start <= position < end for start, end in excluded)

        for mention in self._match_names(text, tagged):
            if not is_excluded(mention.end - 1):
                mentions.append(mention)
                excluded.append((mention.start, mention.end))
        handles = [match for match in _HANDLE.finditer(text) if not is_excluded(match.start())]
        unnamed = frozenset(tagged).difference(*(mention.users for mention in mentions))
        # A handle that is not a display name, such as a former one, is the one tag that is left.
        users = unnamed if len(handles) == len(unnamed) == 1 else frozenset()
        mentions += [NameMention(*match.span(), users) for match in handles]
        return _merge_key_suffixes(text, sorted(mentions, key=lambda mention: mention.start))

    def may_mention(self, text: str) -> bool:
        """Return False if `find_mentions` finds nobody, with this roster or any part of it."""
        if "@" in text or may_have_key(text):
            return True
        return not self._by_first_word.keys().isdisjoint(map(fold_text, _WORD.findall(text)))

    def _match_names(self, text: str, tagged: Collection[UserId]) -> Iterator[NameMention]:
        matches = list(_WORD.finditer(text))
        words = [fold_text(match[0]) for match in matches]
        for index, (match, word) in enumerate(zip(matches, words, strict=True)):
            if word not in self._by_first_word:
                continue
            start = match.start()
            is_handle = text[start - 1 : start] == "@"
            if not (is_handle or _is_written_as_name(text, match)):
                continue
            lengths = {
                user: _count_matching_words(name, words[index:], matches[index:])
                for user, name in self._by_first_word[word].items()
                if is_handle or user not in self.bots
            }
            if not lengths:
                continue
            longest = max(lengths.values())
            users = frozenset(user for user, length in lengths.items() if length == longest)
            end = matches[index + longest - 1].end()
            yield NameMention(start - is_handle, end, users.intersection(tagged) or users)


def get_first_word(name: str) -> str | None:
    """Return the folded word with which every mention of the display name `name` starts."""
    return next(iter(_WORD.findall(fold_text(name))), None)


def build_name_matcher(user: UserId, name: str) -> Callable[[str], bool]:
    """Return a cheap test that every text passes in which a `Roster` finds `user` without a tag."""
    first_word = get_first_word(name)

    def may_name(text: str) -> bool:
        if first_word and first_word in fold_text(text):
            return True
        return may_have_key(text) and user in find_user_keys(text)

    return may_name


def _merge_key_suffixes(text: str, mentions: Sequence[NameMention]) -> list[NameMention]:
    """Make one mention of "@Name (<hex key>)", whose key decides."""
    merged: list[NameMention] = []
    for mention in mentions:
        if merged and merged[-1].end == mention.start and text[mention.start] == " ":
            mention = attrs.evolve(mention, start=merged.pop().start)
        merged.append(mention)
    return merged


def _is_written_as_name(text: str, match: re.Match[str]) -> bool:
    """A stop word, such as Will, is a name only if its case or its punctuation says so."""
    before, after = text[: match.start()].rstrip(" "), text[match.end() : match.end() + 1]
    if match.start() and text[match.start() - 1] in "#/_":
        return False
    if extract_content_words(match[0]):
        return True
    if len(match[0]) > 1 and match[0].istitle() and (before[-1:].isalnum() or before[-1:] == ","):
        return True
    return (not before and after in (",", ":")) or (before[-1:], after) == ("(", ")")


def _count_matching_words(
    name: Sequence[str], words: Sequence[str], matches: Sequence[re.Match[str]]
) -> int:
    """Return how many leading `words` spell `name`. A capital letter may stand for a surname."""
    count = 1
    for part, word, match in zip(name[1:], words[1:], matches[1:], strict=False):
        is_initial = len(word) == 1 and match[0].isupper() and word != "i" and part[0] == word
        is_adjacent = match.start() - matches[count - 1].end() <= _NAME_GAP_CHARACTERS_MAX
        if not (is_adjacent and (word == part or is_initial)):
            break
        count += 1
    return count
