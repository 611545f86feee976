"""Admins' merges, renames and splits. They hold names, so they outlast any vector or label."""

import sqlite3
from collections.abc import Iterable

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.topics import TopicRule
from silobuzz.journal.tables.rows import IN_LIST, encode_list

_COLUMNS = [field.name for field in attrs.fields(TopicRule)]


def add_rules(db: sqlite3.Connection, rules: Iterable[TopicRule]) -> None:
    """Store those of `rules` that are new, and that no tombstone or erasure of a person covers."""
    db.executemany(
        f"INSERT OR IGNORE INTO topic_rules ({', '.join(_COLUMNS)})"
        f" SELECT :{', :'.join(_COLUMNS)} WHERE :id NOT IN tombstones AND NOT EXISTS ("
        " SELECT 1 FROM silences WHERE person = :author AND since = 0 AND :created_at < until)",
        [attrs.asdict(rule) for rule in rules],
    )


def list_rules(db: sqlite3.Connection, channels: Iterable[ChannelId]) -> list[TopicRule]:
    """Return the rules of `channels`, oldest first."""
    return select_rules(db, f"channel {IN_LIST}", encode_list(channels))


def select_rules(db: sqlite3.Connection, condition: str, *parameters: object) -> list[TopicRule]:
    query = f"SELECT {', '.join(_COLUMNS)} FROM topic_rules WHERE {condition}"
    found = db.execute(f"{query} ORDER BY created_at, rowid", parameters)
    return [TopicRule(**dict(zip(_COLUMNS, row, strict=True))) for row in found]
