"""Topic rules without their text, for the deletion log: each name is a span of a message.

The chat server has no record of a rule that was made outside the chat. After a rebuild, the rule
returns when both messages have.
"""

import binascii
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

import attrs

from silobuzz.common.json_codec import from_json
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.topics import RuleAction, TopicRule
from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import rows, topic_rules
from silobuzz.journal.tables.rows import encode_list, has_table


class TextSpan(NamedTuple):
    memory: MemoryId
    start: int
    end: int
    checksum: int
    """Detects an edit. Its 16 bits are too few to reveal the text."""


class RuleReference(NamedTuple):
    id: MemoryId
    action: RuleAction
    channel: ChannelId
    author: UserId
    created_at: int
    name: TextSpan | None
    target: TextSpan | None


@attrs.frozen
class ReferenceUpdates:
    references: list[RuleReference]
    """For the rules that have none, or whose message was edited or erased."""
    rules: list[TopicRule]
    """Those that the journal lacks, and whose messages it now has."""

    @property
    def is_empty(self) -> bool:
        return not (self.references or self.rules)


def list_references(db: sqlite3.Connection) -> list[RuleReference]:
    """Return the references that have both spans."""
    found = _load_references(db) if has_table(db, "rule_references") else []
    return [reference for reference in found if reference.name]


def merge_references(db: sqlite3.Connection, references: Iterable[RuleReference]) -> None:
    _insert_references(db, "INSERT OR IGNORE", references)


def _list_restorable_rules(db: sqlite3.Connection) -> list[TopicRule]:
    missing = _load_references(db, "id NOT IN (SELECT id FROM topic_rules)")
    return list(filter(None, (_resolve_reference(db, reference) for reference in missing)))


def get_fingerprint(db: sqlite3.Connection) -> object:
    """Return a value that changes when a rule is added, or can be restored."""
    totals = db.execute("SELECT count(*), max(rowid) FROM topic_rules").fetchone()
    return totals, [rule.id for rule in _list_restorable_rules(db)]


def find_updates(db: sqlite3.Connection) -> ReferenceUpdates:
    """It may scan every message, so call it outside a write transaction."""
    known = {reference.id: reference for reference in _load_references(db)}
    rules = topic_rules.select_rules(db, "TRUE")
    outside_chat_ids = inbox.filter_unseen(db, (MessageId(rule.id) for rule in rules))
    references = [
        _build_reference(db, rule)
        for rule in rules
        if MessageId(rule.id) in outside_chat_ids
        and (not (old := known.get(rule.id)) or (old.name and not _resolve_reference(db, old)))
    ]
    return ReferenceUpdates(references, _list_restorable_rules(db))


def apply_updates(db: sqlite3.Connection, updates: ReferenceUpdates) -> None:
    _insert_references(db, "REPLACE", updates.references)
    topic_rules.add_rules(db, updates.rules)
    db.executemany(  # `add_rules` refuses the rules of a person who has been forgotten.
        "DELETE FROM rule_references WHERE id = ? AND id NOT IN (SELECT id FROM topic_rules)",
        [(rule.id,) for rule in updates.rules],
    )


def _load_references(db: sqlite3.Connection, condition: str = "TRUE") -> list[RuleReference]:
    def parse_span(encoded: str | None) -> TextSpan | None:
        return TextSpan(*from_json(encoded)) if encoded else None

    found = db.execute(f"SELECT * FROM rule_references WHERE {condition} ORDER BY rowid")
    return [
        RuleReference(id_, RuleAction(action), channel, author, at, *map(parse_span, spans))
        for id_, action, channel, author, at, *spans in found
    ]


def _insert_references(
    db: sqlite3.Connection, statement: str, references: Iterable[RuleReference]
) -> None:
    db.executemany(
        f"{statement} INTO rule_references SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7"
        " WHERE ?1 NOT IN tombstones",
        [
            (*r[:5], *(span and encode_list(span) for span in (r.name, r.target)))
            for r in references
        ],
    )


def _build_reference(db: sqlite3.Connection, rule: TopicRule) -> RuleReference:
    target = _find_span(db, rule.target)
    name = _find_span(db, rule.name) if target else None
    fields = rule.id, rule.action, rule.channel, rule.author, rule.created_at
    return RuleReference(*fields, name, target if name else None)


def _find_span(db: sqlite3.Connection, text: str) -> TextSpan | None:
    """Return the newest occurrence of `text` in a message, in the same case if there is one."""
    for position in ("instr(text, ?1)", "instr(lower(text), lower(?1))"):
        if row := db.execute(
            f"SELECT id, text, {position} - 1 FROM memories"
            f" WHERE origin = 'message' AND {position} ORDER BY seq DESC LIMIT 1",
            (text,),
        ).fetchone():
            memory_id, source, start = row
            end = start + len(text)
            return TextSpan(memory_id, start, end, _compute_checksum(source[start:end]))
    return None


def _resolve_reference(db: sqlite3.Connection, reference: RuleReference) -> TopicRule | None:
    name, target = (_read_span(db, span) for span in (reference.name, reference.target))
    if not (name and target):
        return None
    return TopicRule(**{**reference._asdict(), "name": name, "target": target})


def _read_span(db: sqlite3.Connection, span: TextSpan | None) -> str | None:
    if not (span and (found := rows.load_memories(db, [span.memory]))):
        return None
    text = found[0].text[span.start : span.end]
    return text if _compute_checksum(text) == span.checksum else None


def _compute_checksum(text: str) -> int:
    return binascii.crc_hqx(text.encode(), 0)
