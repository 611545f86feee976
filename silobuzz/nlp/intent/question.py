"""Parses a question into its subject and its facets: people, channels, period and kinds."""

import functools
import re
from collections.abc import Mapping, Set
from datetime import UTC, tzinfo
from types import MappingProxyType

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind
from silobuzz.nlp.text.periods import Period, find_period
from silobuzz.nlp.text.strikethrough import remove_struck_text
from silobuzz.nlp.text.terms import (
    extract_content_words,
    extract_emoji,
    extract_terms,
    fold_text,
    split_words,
    stem_word,
)
from silobuzz.nlp.text.user_keys import find_user_keys, replace_user_keys

_CHARACTERS_MAX = 2000
_NAMES_MAX = 4

_KINDS = {
    Kind.DECISION: re.compile(r"\b(?:decid(?:e|es|ed|ing)|decisions?|agreed?|settled? on)\b"),
    Kind.ACTION_ITEM: re.compile(r"\b(?:action items?|to-?dos?|promised?|(?<=i'd )do)\b"),
    Kind.PREFERENCE: re.compile(r"\bprefer(?:s|red|ences?)?\b"),
}
# "How do I ..." and "can I ..." are about anybody.
_SELF = re.compile(
    r"\b(?:(?:did|was|have|had|am) i|i (?:said|wrote|asked)|about me)\b|^\W*wh.*\bmy\b"
)
_CHANNEL = re.compile(r"#([\w-]+)|(?<![\w-])([\w-]+) channel\b")
# Without `#`, a channel name needs a speech verb: "said in sales", not "works in sales".
_BARE_CHANNEL = re.compile(
    r"\bin ([\w-]+)(?![\w'-])(?! (?!(?:about|on|last|this|since|today|yesterday)\b)\w)"
)
_SPEECH_VERB = re.compile(
    r"\b(?:sa(?:y|id)|talk|discuss|mention|post|announc|happen|decid|decision|agree|summar|recap)"
)
_ADDRESSEE = re.compile(r"(?:@|\b(?:did|does|has) )(?!the\b)(\w+)")
_EVERYONE = re.compile(r"\b(?:did|does|has|have) the (?:team|group)\b(?!')")
_PROPER_NOUN = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")
# Terms that frame a question, and are not expected in its answer.
_QUESTION_FRAME_TERMS = frozenset(
    extract_terms("""
        say tell mention talk discuss announce remind remember recall know think happen describe
        summarize summarise summary recap overview topic kind sort type many thing like
        whats whens wheres
    """)
)


@attrs.frozen
class PersonMention:
    """A word of the question that is somebody's name."""

    word: str
    people: frozenset[UserId]
    namesakes: frozenset[UserId] = frozenset()
    """The others with that name, if a key tells them apart."""


@attrs.frozen(kw_only=True)
class Question:
    text: str = attrs.field(repr=False)
    words: tuple[str, ...] = attrs.field(repr=False)
    """The subject: one word per term, excluding the words parsed into the facets below."""
    proper_nouns: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    """Those of `words` that are capitalized in mid-sentence."""
    names: tuple[PersonMention, ...] = attrs.field(default=(), repr=False)
    """In the order of their mention."""
    channels: frozenset[ChannelId] = frozenset()
    period: Period | None = None
    has_period_limits: bool = False
    """`period` is a range or has a bound, as in "before June", and is not only approximate."""
    kinds: frozenset[Kind] = frozenset()

    @property
    def has_facets(self) -> bool:
        return bool(self.names or self.channels or self.period or self.kinds)

    def is_covered_by(self, text: str) -> bool:
        """Return whether `text` has more than half of `words`."""
        terms = set(extract_terms(text))
        return 2 * sum(stem_word(word) in terms for word in self.words) > len(self.words)


def parse_question(
    text: str,
    *,
    now: float,
    zone: tzinfo = UTC,
    asker: UserId | None = None,
    people: Mapping[UserId, str] = MappingProxyType({}),
    channels: Mapping[ChannelId, str] = MappingProxyType({}),
) -> Question:
    """Of the `people` who share a name, those that `text` mentions by key are meant."""
    identified_users = set(find_user_keys(text))
    text = replace_user_keys(remove_struck_text(text), people)
    truncated = " ".join(text[:_CHARACTERS_MAX].split())
    rest = folded = fold_text(truncated)
    named_channels, rest = _extract_channels(rest, channels)
    if mention := find_period(rest, now, zone):
        rest = rest.replace(mention.phrase, " ")
    rest = _EVERYONE.sub(" ", rest)
    kinds = frozenset(kind for kind, pattern in _KINDS.items() if pattern.search(rest))
    for kind in kinds:
        rest = _KINDS[kind].sub(" ", rest)
    capitalized = frozenset(map(fold_text, _PROPER_NOUN.findall(truncated)))
    names, content_words = _extract_names(rest, capitalized, people, identified_users)
    if asker and _SELF.search(folded):
        names.append(PersonMention(get_first_name(people.get(asker, "")), frozenset({asker})))
    subject = [word for word in content_words if stem_word(word) not in _QUESTION_FRAME_TERMS]
    if not (subject or names or named_channels or mention or kinds):
        subject = content_words
    # After a question mark, an emoji is a gesture and not a subject.
    subject += extract_emoji(truncated.rpartition("?")[0] or truncated)
    return Question(
        text=text,
        words=tuple({stem_word(word): word for word in subject}.values()),
        proper_nouns=capitalized.intersection(subject),
        names=tuple(names),
        channels=named_channels,
        period=mention.period if mention else None,
        has_period_limits=bool(mention and mention.has_limits),
        kinds=kinds,
    )


def get_first_name(name: str) -> str:
    return next(iter(_split_name(name)), "")


@functools.lru_cache(maxsize=1 << 14)
def _split_name(name: str) -> tuple[str, ...]:
    return tuple(split_words(name[:100]))


def _extract_names(
    text: str,
    capitalized: frozenset[str],
    people: Mapping[UserId, str],
    identified_users: Set[UserId],
) -> tuple[list[PersonMention], list[str]]:
    """Return the names in `text` and its other content words. The longest name match wins."""
    content_words = extract_content_words(text)
    # A stop word, such as Will, is a name only where it is written or placed as one.
    present = {*content_words, *capitalized, *_ADDRESSEE.findall(text)}
    users_by_first_name: dict[str, dict[UserId, set[str]]] = {}
    for key, name in people.items():
        if (parts := _split_name(name)) and parts[0] in present:
            users_by_first_name.setdefault(parts[0], {})[key] = present.intersection(parts)
    names: list[PersonMention] = []
    consumed_words: set[str] = set()
    for word in split_words(text):
        if word in users_by_first_name and word not in consumed_words and len(names) < _NAMES_MAX:
            longest_match = max(users_by_first_name[word].values(), key=len)
            user_ids = frozenset(
                key for key, parts in users_by_first_name[word].items() if parts == longest_match
            )
            matched_ids = user_ids & identified_users or user_ids
            names.append(PersonMention(word, matched_ids, user_ids - matched_ids))
            consumed_words |= longest_match
    return names, [word for word in content_words if word not in consumed_words]


def _extract_channels(
    text: str, channels: Mapping[ChannelId, str]
) -> tuple[frozenset[ChannelId], str]:
    phrases = {match[1] or match[2]: match[0] for match in _CHANNEL.finditer(text)}
    if _SPEECH_VERB.search(text):
        phrases = {match[1]: match[0] for match in _BARE_CHANNEL.finditer(text)} | phrases
    if not phrases:
        return frozenset(), text
    named = {
        key: phrases[fold_text(name)]
        for key, name in channels.items()
        if fold_text(name) in phrases
    }
    for phrase in named.values():
        text = text.replace(phrase, " ")
    return frozenset(named), text
