"""Whose items a request asks for, and in which channel or on which subject. It blocks."""

import re
import sqlite3

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import channels, people, work_items
from silobuzz.journal.tables.listings import ALL_TIME
from silobuzz.nlp.intent.question import parse_question
from silobuzz.nlp.text.names import NameMention, Roster
from silobuzz.nlp.text.terms import extract_terms, split_words
from silobuzz.search.engine import ReadableChannels

_FIRST_PERSON_WORDS = frozenset({"i", "im", "me", "my", "mine", "myself"})
_CHARACTERS_MAX = 500
_INDIRECT_OBJECT = re.compile(
    r"\b(?:show|give|tell|send|remind|list|get) me\b|\b(?:can|could|may) i\b", re.IGNORECASE
)
_SUBJECT = re.compile(
    r"\b(?:on|for|about|around|regarding|with|in|before|blocking) (.+)", re.IGNORECASE
)


class PersonNotFound(LookupError):
    """Says the same of a person who is only in hidden channels as of one who does not exist."""

    def __init__(self, *, is_ambiguous: bool) -> None:
        super().__init__(
            "Several people have that name. Give the full name, or mention the one you mean."
            if is_ambiguous
            else "I know no person or channel of that name here."
        )


@attrs.frozen
class ItemFilter:
    person: UserId | None = None
    channels: frozenset[ChannelId] = frozenset()
    """Empty for every readable channel."""
    subject_terms: frozenset[str] = attrs.field(default=frozenset(), repr=False)
    has_proper_noun: bool = False
    """The subject is certainly meant as one, unlike that of "what's on my plate?"."""

    def matches_memory(self, memory: Memory) -> bool:
        if self.channels and memory.channel not in self.channels:
            return False
        return not (
            self.subject_terms and self.subject_terms.isdisjoint(extract_terms(memory.text))
        )


def parse_argument(
    db: sqlite3.Connection, readable: ReadableChannels, argument: str, asker: UserId, now: float
) -> ItemFilter:
    """Return the filter for a command's person or channel. Raises `PersonNotFound`."""
    if argument.lower() in ("", "all"):
        return ItemFilter()
    # As a handle, a name may be a bot's or a stop word.
    is_name = (
        argument[0].isalpha()
        and not argument.startswith("nostr:")
        and _FIRST_PERSON_WORDS.isdisjoint(split_words(argument)[:1])
    )
    selected = parse_filter(db, readable, f"@{argument}" if is_name else argument, asker, now)
    if not (selected.person or selected.channels):
        raise PersonNotFound(is_ambiguous=False)
    return ItemFilter(selected.person, selected.channels)


def parse_filter(
    db: sqlite3.Connection, readable: ReadableChannels, text: str, asker: UserId, now: float
) -> ItemFilter:
    """Return the filter of a free-text request for a list. Raises `PersonNotFound`."""
    text = _INDIRECT_OBJECT.sub(" ", text[:_CHARACTERS_MAX])
    mentions = _build_roster(db, readable).find_mentions(text)
    words = split_words(text)
    # "What do I owe Bo?" asks for the asker's items, and "what does Bo owe me?" for Bo's.
    before_mention = split_words(text[: mentions[0].start]) if mentions else words
    if _FIRST_PERSON_WORDS.intersection(before_mention):
        person: UserId | None = asker
    elif mentions:
        person = _require_single_user(mentions[0])
        text = text[: mentions[0].start] + text[mentions[0].end :]
    else:
        person = None
    names = {c.id: c.name for c in channels.get_channels(db).values() if c.id in readable}
    question = parse_question(text, now=now, channels=names)
    subject = _SUBJECT.search(text)
    terms = set(extract_terms(subject[1] if subject else ""))
    terms.intersection_update(extract_terms(" ".join(question.words)))
    proper_terms = extract_terms(" ".join(question.proper_nouns))
    return ItemFilter(
        person,
        question.channels,
        frozenset(proper_terms or terms),
        bool(proper_terms) and not mentions,
    )


def _require_single_user(mention: NameMention) -> UserId:
    if len(mention.users) != 1:
        raise PersonNotFound(is_ambiguous=bool(mention.users))
    return next(iter(mention.users))


def _build_roster(db: sqlite3.Connection, readable: ReadableChannels) -> Roster:
    known, directory = channels.get_channels(db), people.get_people(db)
    users: set[UserId] = set()
    bots = set(directory.agents)
    for channel_id in readable:
        roles = known[channel_id].roles if channel_id in known else {}
        users.update(roles, work_items.list_recent_authors(db, channel_id, ALL_TIME.end))
        bots.update(user for user, role in roles.items() if role == "bot")
    return Roster({user: directory.names.get(user, "") for user in users}, bots)
