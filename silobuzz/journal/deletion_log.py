"""A second record of erasures, denied keys and corrections, which outlives the journal.

It holds ids and keys, and no text.
"""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs
import cattrs
import orjson
import trio

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import MemoryId, Origin
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.long_jobs import split_batches, write_and_yield
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import (
    denied_keys,
    marks,
    meta,
    ratings,
    rows,
    rule_references,
    subscriptions,
)
from silobuzz.journal.tables.denied_keys import Denial
from silobuzz.journal.tables.marks import Mark
from silobuzz.journal.tables.ratings import Rating
from silobuzz.journal.tables.rows import select_column
from silobuzz.journal.tables.rule_references import RuleReference

_FILE_NAME = "forgotten.json"

OptOutPeriod = tuple[UserId, int, int | None]
Retraction = tuple[MessageId, MessageId, ChannelId, int]


@attrs.frozen
class DeletionLog:
    tombstones: frozenset[MemoryId] = frozenset()
    silences: frozenset[OptOutPeriod] = frozenset()
    retractions: frozenset[Retraction] = frozenset()
    """Answers that were retracted, of which the relay therefore has no record."""
    ended_subscriptions: frozenset[MessageId] = frozenset()
    """The requests that started them."""
    denials: frozenset[Denial] = frozenset()
    """The deny list. Removing an entry adds its id to `tombstones`, as revoking a grant does."""
    marks: frozenset[Mark] = frozenset()
    topic_rules: frozenset[RuleReference] = frozenset()
    ratings: frozenset[Rating] = frozenset()

    def __sub__(self, other: Self) -> DeletionLog:
        return DeletionLog(
            self.tombstones - other.tombstones,
            self.silences - other.silences,
            self.retractions - other.retractions,
            self.ended_subscriptions - other.ended_subscriptions,
            self.denials - other.denials,
            self.marks - other.marks,
            self.topic_rules - other.topic_rules,
            self.ratings - other.ratings,
        )


def read_from_journal(db: sqlite3.Connection) -> DeletionLog:
    return DeletionLog(
        frozenset(select_column(db, "SELECT id FROM tombstones")),
        frozenset(db.execute("SELECT person, since, until FROM silences")),
        frozenset(
            db.execute("SELECT id, request, channel, to_retract FROM answers WHERE to_retract")
        ),
        frozenset(subscriptions.list_ended(db)),
        frozenset(denied_keys.list_denials(db)),
        frozenset(marks.list_marks(db)),
        frozenset(rule_references.list_references(db)),
        frozenset(ratings.list_ratings(db)),
    )


def get_fingerprint(db: sqlite3.Connection) -> object:
    """Return a value that is cheap to read and changes whenever `sync_file` has work."""
    period_totals = db.execute("SELECT count(*), total(until) FROM silences").fetchone()
    ended_count = select_column(db, "SELECT count(*) FROM ended_subscriptions")
    denial_count = select_column(db, "SELECT count(*) FROM denied_keys")
    versions = erasure.get_tombstone_version(db), meta.get_value(db, marks.VERSION_KEY)
    corrections = rule_references.get_fingerprint(db), ratings.get_fingerprint(db)
    return versions, period_totals, ended_count, denial_count, corrections


def read_from_file(journal_path: Path) -> DeletionLog:
    path = journal_path.with_name(_FILE_NAME)
    try:
        return cattrs.structure(orjson.loads(path.read_text("utf-8-sig")), DeletionLog)
    except FileNotFoundError:
        return DeletionLog()
    except OSError, ValueError, TypeError, cattrs.BaseValidationError:
        raise OperatorError(
            f"{path}, the list of what has been forgotten, cannot be read. Move it away."
        ) from None


async def sync_file(journal: Journal) -> None:
    """Merge the file and `journal`, so that each has the deletions of both."""
    recorded = await trio.to_thread.run_sync(read_from_file, journal.path)
    await apply_deletions(journal, recorded)
    if not (updates := await journal.read(rule_references.find_updates)).is_empty:
        await journal.write(rule_references.apply_updates, updates)
    if (current := await journal.read(read_from_journal)) != recorded:
        await trio.to_thread.run_sync(_write_file, current, journal.path.with_name(_FILE_NAME))


async def apply_deletions(journal: Journal, deletions: DeletionLog) -> None:
    """Apply to `journal` each of `deletions` that it lacks."""
    missing = deletions - await journal.read(read_from_journal)
    if missing.denials:
        await journal.write(denied_keys.add_denials, missing.denials)
    if missing.retractions:
        await journal.write(_apply_retractions, missing.retractions)
    if missing.ended_subscriptions:
        await journal.write(subscriptions.end_by_request, missing.ended_subscriptions)
    if missing.silences:
        await journal.write(_apply_opt_out_periods, missing.silences)
    for ids in split_batches(missing.tombstones):
        await write_and_yield(journal, erasure.forget_exact_ids, ids, time.time())
    if missing.tombstones:
        await journal.write(_forget_originals)
    if missing.marks:
        await journal.write(marks.merge_marks, missing.marks)
    if missing.topic_rules:
        await journal.write(rule_references.merge_references, missing.topic_rules)
    if missing.ratings:
        await journal.write(ratings.merge_ratings, missing.ratings)


def _forget_originals(db: sqlite3.Connection) -> None:
    """Erase submitted memories that were forgotten under the id that an import gave them."""
    submitted = rows.select_memories(db, "origin = ?", Origin.SUBMITTED)
    if forgotten_ids := {m.id for m in submitted} - {
        m.id for m in erasure.filter_allowed_memories(db, submitted)
    }:
        erasure.forget_exact_ids(db, forgotten_ids, time.time())


def _apply_retractions(db: sqlite3.Connection, retractions: Iterable[Retraction]) -> None:
    for retraction in retractions:
        db.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, 0)", retraction)
        replies.complete_request(db, retraction[1])


def _apply_opt_out_periods(db: sqlite3.Connection, periods: Iterable[OptOutPeriod]) -> None:
    for person, since, until in periods:
        # Of two records of one period, the one with an `until`, or the later `until`, is the newer.
        db.execute(
            "INSERT INTO silences VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
            " SET until = coalesce(max(until, ?3), until, ?3)",
            (person, since, until),
        )
        memory_ids = select_column(
            db,
            "SELECT id FROM memories JOIN silences ON person = author"
            " WHERE person = ? AND since = ? AND created_at >= since"
            " AND (until IS NULL OR created_at < until + ?)",
            *(person, since, since == 0),  # `!forget me` includes the second of its own timestamp.
        )
        if memory_ids:
            erasure.forget_memories(db, memory_ids, time.time())


def _write_file(deletions: DeletionLog, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            orjson.dumps(attrs.asdict(deletions, recurse=False), default=list)
        )
