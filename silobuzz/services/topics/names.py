"""What admins and packages have stated about names, as far as one audience may read it."""

import sqlite3
from collections.abc import Iterable, Sequence

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.domain.topics import RuleAction
from silobuzz.journal.tables import channels, imported_entities, people, rows, topic_rules
from silobuzz.nlp.text.topic_names import NameRules, TopicName
from silobuzz.search.engine import ReadableChannels

_IMPORTED_MATCHES_MAX = 20


def load_name_rules(
    db: sqlite3.Connection, readable: ReadableChannels, name: TopicName | None = None
) -> NameRules:
    """Return the admins' rules, applied after the aliases that packages give `name`."""
    rules = NameRules()
    for imported in _find_imported(db, readable, [name] if name else []):
        for alias in imported.entity.aliases:
            rules.apply_rule(RuleAction.MERGE, alias, imported.entity.name)
    for rule in topic_rules.list_rules(db, readable):
        rules.apply_rule(rule.action, rule.name, rule.target)
    return rules


def list_linked_ids(
    db: sqlite3.Connection, readable: ReadableChannels, names: Sequence[TopicName]
) -> set[MemoryId]:
    """Return the memories that packages link to any of `names`."""
    return {id_ for found in _find_imported(db, readable, names) for id_ in found.entity.memory_ids}


def list_stated_sources(
    db: sqlite3.Connection, readable: ReadableChannels, names: Sequence[TopicName]
) -> list[Memory]:
    """Return the rules that spell any of `names`, and a source in each channel of an import."""
    rules = [
        rule.to_memory()
        for rule in topic_rules.list_rules(db, readable)
        if any(TopicName.from_text(text) in names for text in (rule.name, rule.target))
    ]
    ids = (id_ for found in _find_imported(db, readable, names) for id_ in found.source_ids)
    return [*rules, *{m.channel: m for m in rows.load_memories(db, ids)}.values()]


def load_people(db: sqlite3.Connection, memories: Sequence[Memory]) -> dict[UserId, str]:
    """Return the names of the authors of `memories` and their channels' members, except bots."""
    known, directory = channels.get_channels(db), people.get_people(db)
    users = {memory.author for memory in memories}
    for channel in filter(None, map(known.get, {memory.channel for memory in memories})):
        users.update(user for user in channel.roles if not directory.is_bot(user, channel))
    users -= {memory.author for memory in memories if memory.by_bot}
    return {user: directory.names[user] for user in sorted(users) if user in directory.names}


def _find_imported(
    db: sqlite3.Connection, readable: ReadableChannels, names: Iterable[TopicName]
) -> list[imported_entities.ImportedEntity]:
    keys = [name.key for name in names]
    return imported_entities.list_entities(db, readable, keys, _IMPORTED_MATCHES_MAX + len(keys))
