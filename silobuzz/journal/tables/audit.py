"""The audit log. It holds ids, and never the text of a memory or a question."""

import enum
import sqlite3

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.rows import select_column

CALL_RECORDS_MAX = 100_000
DENIAL_RECORDS_MAX = 1000

_COLUMNS = "at, caller, name, via, operation, outcome, place, memories, turned_away"


class Interface(enum.StrEnum):
    MCP = "mcp"
    API = "api"
    WEBHOOK = "webhook"
    CHAT = "chat"
    SHELL = "shell"
    CONSOLE = "console"


@attrs.frozen
class AuditRecord:
    at: float
    caller: UserId
    """A user id; empty for the operator and for an unauthenticated caller."""
    name: str
    via: Interface
    operation: str
    outcome: str = "ok"
    place: str = ""
    """The channel, or the bucket channel."""
    memories: tuple[MemoryId, ...] = ()
    turned_away: bool = False


def add_record(db: sqlite3.Connection, record: AuditRecord) -> None:
    """Append `record`. Calls and denials have separate ring buffers, which evict the oldest."""
    query = "SELECT ifnull(max(number), 0) + 1 FROM audit WHERE turned_away = ?"
    [number] = select_column(db, query, record.turned_away)
    db.execute(
        f"INSERT INTO audit ({_COLUMNS}, number) VALUES (?{', ?' * 9})",
        (
            *(
                record.at,
                record.caller,
                record.name,
                record.via.value,
                record.operation,
                record.outcome,
                record.place,
            ),
            *(" ".join(record.memories), record.turned_away, number),
        ),
    )
    capacity = DENIAL_RECORDS_MAX if record.turned_away else CALL_RECORDS_MAX
    db.execute(
        "DELETE FROM audit WHERE turned_away = ? AND number <= ?",
        (record.turned_away, number - capacity),
    )


def list_records(
    db: sqlite3.Connection, limit: int, caller: str = "", offset: int = 0
) -> list[AuditRecord]:
    """Return the `limit` records before the last `offset`, oldest first.

    `caller` is a name or a key prefix.
    """
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM audit"
        " WHERE ?1 = '' OR name IN (?1, 'token ' || ?1) OR substr(caller, 1, length(?1)) = ?1"
        " ORDER BY at DESC, number DESC LIMIT ?2 OFFSET ?3",
        (caller, limit, offset),
    )
    return [
        AuditRecord(
            at,
            key,
            name,
            Interface(via),
            operation,
            outcome,
            place,
            tuple(ids.split()),
            bool(is_denied),
        )
        for at, key, name, via, operation, outcome, place, ids, is_denied in reversed(
            rows.fetchall()
        )
    ]
